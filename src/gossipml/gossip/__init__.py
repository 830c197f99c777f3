"""Sums, minima and agreement among nodes, built from pushes."""
