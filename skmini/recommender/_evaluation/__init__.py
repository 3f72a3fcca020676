"""Splitters, metrics, and the choice of the time parameters."""
