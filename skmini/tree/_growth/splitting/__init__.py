"""Finds the best split of a node."""
