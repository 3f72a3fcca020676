"""The distance metrics."""
