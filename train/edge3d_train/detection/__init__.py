"""Training a detector: its scenes, its targets and its loss."""
