"""The fitted tree: its arrays, pruning and prediction."""
