"""From model.onnx to engine.plan."""
