"""PyTorch with edge3d's kernels."""
