"""Passes that lower float layers to a narrower type."""
