"""The forms in which features are stored while a tree grows."""
