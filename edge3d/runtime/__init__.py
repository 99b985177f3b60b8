"""Opening and running a built engine."""
