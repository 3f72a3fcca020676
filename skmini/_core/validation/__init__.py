"""Checks of parameters, labels and weights."""
