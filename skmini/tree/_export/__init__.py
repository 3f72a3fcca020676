"""Shows a fitted tree as text, data or a picture."""
