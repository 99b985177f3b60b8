"""Exports a point network that was written without edge3d, and runs its engine."""

import torch
from torch import nn

import edge3d
import edge3d_export


def knn(x, k):
    distances = torch.cdist(x.transpose(1, 2), x.transpose(1, 2))
    return distances.topk(k, largest=False).indices


def index_points(points, idx):
    return points[torch.arange(points.shape[0]).view(-1, 1, 1), idx]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.edge = nn.Sequential(nn.Conv2d(6, 64, 1), nn.BatchNorm2d(64), nn.ReLU())
        self.scores = nn.Linear(64, 10)

    def forward(self, x):
        points = x.transpose(1, 2)
        neighbours = index_points(points, knn(x, 16))
        centres = points.unsqueeze(2).expand_as(neighbours)
        edges = torch.cat([neighbours - centres, centres], 3).permute(0, 3, 1, 2)
        return self.scores(self.edge(edges).amax(3).mean(2))


model = Net().eval()  # Load your trained weights here.
report = edge3d_export.export(model, torch.randn(1, 3, 1024), "model.onnx")
print("swapped:", ", ".join(report.swapped))

edge3d.build("model.onnx", "engine.plan")
clouds = torch.randn(4, 3, 2000)
print(
    "largest difference:",
    abs(edge3d.Engine("engine.plan")(clouds) - model(clouds).detach().numpy()).max(),
)
