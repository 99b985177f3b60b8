import numpy as np
import pytest

from support import graphs
from support.graphs import lower

RNG = np.random.default_rng(0)
INPUTS = [RNG.normal(size=(2, n, 8)).astype(np.float32) for n in (9, 5)] + [
    RNG.integers(9, size=(2, 5, 4))
]


def edge_graph(first="Relu", last="Relu", pool="ReduceMax", outputs="", width=6):
    return graphs.from_text(
        f"""edges (float[2, 9, 8] p, float[2, 5, 8] q, int64[2, 5, 4] idx)
            => (float[2, 5, {width}] y {outputs}) {{
            column = Unsqueeze (idx, three)
            gathered = GatherND <batch_dims = 1> (p, column)
            centre = Unsqueeze (q, two)
            edge = Add (gathered, centre)
            scaled = Mul (edge, gamma)
            hidden = {first} (scaled)
            product = MatMul (hidden, w)
            biased = Add (product, b)
            active = {last} (biased)
            y = {pool} <keepdims = 0> (active, two)
        }}""",
        two=[2],
        three=[3],
        gamma=RNG.normal(size=8),
        w=RNG.normal(size=(8, width)),
        b=RNG.normal(size=width),
    )


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({}, True),
        ({"first": "LeakyRelu", "last": "LeakyRelu"}, True),
        ({"last": "LeakyRelu"}, False),
        ({"first": "Sigmoid"}, False),
        ({"pool": "ReduceMean"}, False),
        ({"width": 300}, False),
        ({"outputs": ", float[2, 5, 4, 8] hidden"}, False),
        ({"outputs": ", float[2, 5, 4, 8] edge"}, False),
        ({"outputs": ", float[2, 5, 4, 6] biased"}, False),
    ],
)
def test_matches_near_misses_and_shared_values(options, fused):
    proto = edge_graph(**options)
    assert ("FusedEdgeConv" in graphs.operators(lower(proto).model)) == fused
    outputs = graphs.engine_of(proto).run(dict(zip(("p", "q", "idx"), INPUTS, strict=True)))
    for actual, expected in zip(outputs.values(), graphs.run_stock(proto, *INPUTS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("centres", "fused"), [(5, True), (1, False)])
def test_points_that_come_in_groups_are_edges_too(centres, fused):
    proto = graphs.from_text(
        f"""groups (float[batch, 5, 70, 8] p, float[batch, {centres}, 8] q)
            => (float[batch, 5, 6] y) {{
            centre = Unsqueeze (q, two)
            edge = Add (p, centre)
            hidden = Relu (edge)
            product = MatMul (hidden, w)
            y = ReduceMax <keepdims = 0> (product, two)
        }}""",
        two=[2],
        w=RNG.normal(size=(8, 6)),
    )
    p, q = RNG.normal(size=(3, 5, 70, 8)).astype(np.float32), INPUTS[1][[0, 1, 1], :centres]
    p[0], p[1, 0] = p[0][:, np.arange(70) * 9 // 70], 0  # Filled up with repeats, and empty.
    p[2, ..., :7] = 1  # Alike but for one channel.
    model, (expected,) = lower(proto).model, graphs.run_stock(proto, p, q)
    assert ("FusedEdgeConv" in graphs.operators(model)) == fused
    on_torch, engine = graphs.run_node_by_node(model, p, q), graphs.engine_of(proto, threads=2)
    for actual in (*on_torch, *engine.run({"p": p, "q": q}).values()):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
