"""Builds a 1-bit engine from the ONNX file of a binary network that Brevitas trained."""

import torch
from brevitas import nn as quantised
from brevitas.export import export_qonnx
from brevitas.quant import SignedBinaryActPerTensorConst, SignedBinaryWeightPerTensorConst
from torch import nn

import edge3d

model = nn.Sequential(
    quantised.QuantIdentity(act_quant=SignedBinaryActPerTensorConst),
    quantised.QuantConv3d(1, 32, 3, weight_quant=SignedBinaryWeightPerTensorConst),
    nn.BatchNorm3d(32),
    quantised.QuantIdentity(act_quant=SignedBinaryActPerTensorConst),
    nn.Flatten(),
    quantised.QuantLinear(32 * 6**3, 10, weight_quant=SignedBinaryWeightPerTensorConst),
).eval()  # Load your trained weights here.
grid = torch.randn(1, 1, 8, 8, 8)
export_qonnx(model, grid, export_path="model.onnx", dynamo=False)

for layer in edge3d.build("model.onnx", "engine.plan", int1=True).layers:
    print(layer.name, "1-bit" if layer.is_packed else f"float: {layer.reason}")
print(
    "largest difference:",
    abs(edge3d.Engine("engine.plan")(grid) - model(grid).detach().numpy()).max(),
)
