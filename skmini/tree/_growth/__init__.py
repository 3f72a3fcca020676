"""Grows a tree from encoded arrays."""
