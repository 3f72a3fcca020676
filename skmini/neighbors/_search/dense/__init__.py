"""Indexes for dense rows."""
