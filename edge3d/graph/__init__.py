"""Questions about an ONNX graph. Nothing here changes one."""
