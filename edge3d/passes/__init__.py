"""ONNX-to-ONNX rewrites, one to a module. Each changes its model in place."""
