import numpy as np

from support import graphs


def test_a_layer_that_runs_twice_is_stored_once():
    rng = np.random.default_rng(0)
    proto = graphs.from_text(
        """twice (float[2, 40] x) => (float[2, 40] y) {
            first = MatMul (x, w)
            scaled = Mul (first, gamma)
            hidden = Relu (scaled)
            second = MatMul (hidden, w)
            y = Mul (second, gamma)
        }""",
        w=rng.normal(size=(40, 40)),
        gamma=rng.normal(size=40),
    )
    model = graphs.lower(proto).model
    assert "Mul" not in graphs.operators(model)
    assert [x.shape for x in model.graph.initializers.values()].count([40, 40]) == 1
