"""Passes that find neighbour searches and fuse the layers around them."""
