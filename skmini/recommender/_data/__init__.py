"""Reads interactions, ids and parameters."""
