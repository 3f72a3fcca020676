"""Splitters, scorers and metrics."""
