"""Passes that bring any tool's graph to one form, and tune standard operators."""
