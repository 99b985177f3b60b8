"""Passes that find binary layers and lower them."""
