"""Similarities between the rows of an interaction matrix."""
