"""Comparing two networks, and the inputs to compare them on."""
