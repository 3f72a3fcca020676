"""Exact neighbour search. It knows rows and sample weights, never targets."""
