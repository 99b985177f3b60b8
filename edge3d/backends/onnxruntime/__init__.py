"""ONNX Runtime with edge3d's custom operators, on its CPU or CUDA provider."""
