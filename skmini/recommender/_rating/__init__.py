"""Predicts ratings."""
