"""TensorRT with edge3d's plugins."""
