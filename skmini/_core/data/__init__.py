"""Reads arrays, frames and sparse matrices, and encodes their categories."""
