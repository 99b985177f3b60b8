"""An axis is free only where the graph is right at other sizes."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import edge3d_export
from edge3d_export.tracing import trace
from support import graphs


class Pooled(nn.Module):
    def __init__(self, pool):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.pool = nn.Conv1d(3, 4, 1), pool

    def forward(self, x):
        return self.pool(self.layer(x)).flatten(1)


def branching(condition):
    return lambda x: (x[..., ::2] if condition(x) else x).mean(2)


def by_name_of_size(x):
    """The tracer never sees this question, so only a run at another size shows it."""
    return x.amax(2) * (1 if str(x.shape[2]) == "50" or not str(x.shape[2]).isdecimal() else 2)


@pytest.mark.parametrize(
    ("pool", "shape", "reason"),
    [
        (
            lambda x: nn.MaxPool1d(x.size(-1))(x) + functional.avg_pool1d(x, x.size(-1)),
            ["batch", 3, "count"],
            None,
        ),
        (lambda x: x.sum(2) / float(x.size(2)), ["batch", 3, 50], "as a constant"),
        (branching(lambda x: x.size(2) > 3000), ["batch", 3, 50], "size of 3001"),
        (branching(lambda x: x.size(2) > 10**6), ["batch", 3, 50], "size of 1000001"),
        (branching(lambda x: x.size(0) == 1), [1, 3, "count"], "size of 1"),
        (by_name_of_size, ["batch", 3, 50], "differs from torch"),
    ],
)
@torch.no_grad()
def test_an_axis_is_free_or_the_report_says_why_not(tmp_path, pool, shape, reason):
    model, path = Pooled(pool), tmp_path / "model.onnx"
    report = edge3d_export.export(model, torch.rand(1, 3, 50), path)
    assert report.inputs[0].shape == shape
    assert [reason in x for x in report.fixed_axes.values()] == [True] * bool(reason)

    x = torch.randn([{"batch": 11, "count": 4001}.get(size, size) for size in shape])
    np.testing.assert_allclose(graphs.run_stock(onnx.load(path), x.numpy())[0], model(x), atol=1e-5)


def test_the_tracers_guards_give_the_sizes_to_try():
    pool = branching(lambda x: x.size(0) > 8 or x.size(2) < 10 or x.size(2) % 2 == 1)
    batch, count = trace(Pooled(pool), [torch.rand(1, 3, 50)], None, None, ()).axes
    assert 9 in batch.doubtful_sizes and {9, 51} <= set(count.doubtful_sizes)
