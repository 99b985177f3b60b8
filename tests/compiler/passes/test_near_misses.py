"""Seeded graphs that are a kNN and a gather, or differ from one by a term, mask, scale or reuse.

Each is run against stock ONNX Runtime at sizes and scales that no pass has tried.
"""

import numpy as np
import pytest

from support import graphs

# Each defines `d`, from `x`.
DISTANCES = [
    """each = Unsqueeze (x, one) other = Unsqueeze (x, two) gaps = Sub (other, each)
       d = ReduceSumSquare <keepdims = 0> (gaps, three)""",
    """squares = Mul (x, x) lengths = ReduceSum (squares, two)
       row = Transpose <perm = [0, 2, 1]> (lengths)
       columns = Transpose <perm = [0, 2, 1]> (x) products = MatMul (x, columns)
       twice = Add (products, products) sums = Add (lengths, row) d = Sub (sums, twice)""",
]
_RANGES = "r = ReduceSumSquare (x, two) ranges = Transpose <perm = [0, 2, 1]> (r)"
_COUNT = "n = Shape <start = 1, end = 2> (x)"

# From `d` to the sorted `keys`, with a small or large `c`, and whether that is still a search.
KEYS = {
    "as it is": ("keys = Identity (d)", True),
    "scaled": ("keys = Mul (d, c)", True),
    "divided": ("keys = Div (d, c)", True),
    "rooted": ("floored = Relu (d) keys = Sqrt (floored)", True),
    "softened": ("keys = Add (d, quarter)", True),
    "a term of colours": (
        """ce = Unsqueeze (colours, one) co = Unsqueeze (colours, two) cg = Sub (co, ce)
           cd = ReduceSumSquare <keepdims = 0> (cg, three)
           term = Mul (cd, tiny) keys = Add (d, term)""",
        False,
    ),
    "a term of range": (f"{_RANGES} term = Mul (ranges, tiny) keys = Add (d, term)", False),
    "a fourth power": ("dd = Mul (d, d) term = Mul (dd, tiny) keys = Add (d, term)", False),
    "a term for each query": (f"{_RANGES} term = Mul (r, tiny) keys = Add (d, term)", False),
    "a mask by range": (
        f"{_RANGES} beyond = Sub (ranges, far) mask = Relu (beyond) keys = Add (d, mask)",
        False,
    ),
    "a mask of itself": ("is_own = Equal (d, zero) keys = Where (is_own, far, d)", False),
    "a floor": ("keys = Max (d, tiny)", False),
    "a cap": ("keys = Min (d, far)", False),
    "clipped": ("keys = Clip (d, zero, far)", False),
    "scaled by the count": (f"{_COUNT} size = Cast <to = 1> (n) keys = Div (d, size)", False),
    "folded": ("moved = Sub (d, tiny) keys = Abs (moved)", False),
}

# From the indices `i` and each cloud's number `b` to rows of the whole batch, and whether each
# query still gets its own neighbours at every size.
OFFSETS = {
    "own cloud": ("start = Mul (b, n) flat = Add (i, start)", True),
    "stride capped": ("s = Min (n, cap) start = Mul (b, s) flat = Add (i, start)", False),
    "first clouds only": ("w = Mod (b, four) start = Mul (w, n) flat = Add (i, start)", False),
    "narrow indices": (
        """narrow = Cast <to = 10> (i) wide = Cast <to = 7> (narrow)
           start = Mul (b, n) flat = Add (wide, start)""",
        False,
    ),
}


def near_miss(rng, keys, offsets):
    return graphs.from_text(
        f"""g (float[B, N, 3] x, float[B, N, 3] colours)
                => (float[B, N, 4] nearest, float[B, N, 4, 3] neighbours, float[B, N, 1] spread) {{
            {DISTANCES[rng.integers(len(DISTANCES))]}
            {KEYS[keys][0]}
            nearest, i = TopK <largest = 0> (keys, four)
            spread = {"ReduceMax (d, two)" if rng.random() < 0.5 else "ReduceMax (x, two)"}
            {_COUNT if _COUNT not in KEYS[keys][0] else ""}
            batch = Shape <end = 1> (x) last = Squeeze (batch) numbers = Range (first, last, step)
            b = Unsqueeze (numbers, one_two)
            {OFFSETS[offsets][0]}
            rows = Reshape (colours, in_rows)
            neighbours = Gather (rows, flat)
        }}""",
        **{"one": [1], "two": [2], "three": [3], "four": [4], "one_two": [1, 2], "cap": [2100]},
        **{"first": 0, "step": 1, "in_rows": [-1, 3], "zero": 0.0, "quarter": 0.25},
        c=2.0 ** rng.integers(-12, 12),
        tiny=2.0 ** rng.integers(-40, -16),
        far=2.0 ** rng.integers(10, 20),
    )


def lattice_inputs(rng, batch, count, scale):
    """Small whole numbers times a power of two, so that no spelling of a distance rounds."""
    x = rng.integers(-300, 300, (batch, count, 3)) * scale
    return {"x": x.astype(np.float32), "colours": rng.integers(256, size=x.shape).astype("f")}


@pytest.mark.parametrize("seed", range(2 * len(KEYS)))
def test_a_near_miss_keeps_its_meaning(seed):
    rng = np.random.default_rng(seed)
    keys = [*KEYS][seed % len(KEYS)]
    offsets = [*OFFSETS][seed % len(OFFSETS) if seed < len(KEYS) else 0]
    proto = near_miss(rng, keys, offsets)
    lowered, engine = graphs.lower(proto), graphs.engine_of(proto)

    operators = graphs.operators(lowered.model)
    assert ("TopK" not in operators) == KEYS[keys][1]
    assert ("Gather" not in operators) == (KEYS[keys][1] and OFFSETS[offsets][1])
    (search,) = next(x.remarks for x in lowered.passes if x.name == "find_knn")
    assert search.is_change == KEYS[keys][1]

    sizes = [(6, 9, 2.0**-10), (1, 200, 1), (2, 50, 16)] + [(2, 2201, 1)] * KEYS[keys][1]
    for batch, count, scale in sizes:
        feeds = lattice_inputs(rng, batch, count, scale)
        expected = graphs.run_stock(proto, *feeds.values())
        for got, wanted in zip(engine.run(feeds).values(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_a_full_sort_of_fewer_points_than_its_slice_gives_no_more_than_it_has():
    proto = graphs.from_text(
        f"""g (float[B, N, 3] x) => (float[B, N] y) {{
            {DISTANCES[0]}
            k = Shape <start = 2> (d)
            ordered, i = TopK <largest = 0> (d, k)
            nearest = Slice (ordered, origin, eight, two)
            y = ReduceMean <keepdims = 0> (nearest, two)
        }}""",
        **{"origin": [0], "one": [1], "two": [2], "three": [3], "eight": [8]},
    )
    assert not {"TopK", "ReduceSumSquare"} & {*graphs.operators(graphs.lower(proto).model)}
    for count in (5, 20):
        x = lattice_inputs(np.random.default_rng(0), 2, count, 1)["x"]
        np.testing.assert_array_equal(graphs.engine_of(proto)(x), *graphs.run_stock(proto, x))
