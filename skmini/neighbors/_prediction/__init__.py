"""Turns neighbours and their targets into predictions."""
