"""Gossip matrix decomposition: a node keeps its rows; only Y, or sums over rows, travel."""
