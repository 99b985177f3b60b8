import numpy as np
import pytest

from edge3d import Error
from edge3d.ops import native
from edge3d.ops.row_arithmetic import Kind

EXACT = {
    Kind.ABS: lambda a, b, c: abs(a),
    Kind.NEGATE: lambda a, b, c: -a,
    Kind.FLOOR: lambda a, b, c: np.floor(a),
    Kind.SQRT: lambda a, b, c: np.sqrt(a),
    Kind.ADD: lambda a, b, c: a + b,
    Kind.SUBTRACT: lambda a, b, c: a - b,
    Kind.MULTIPLY: lambda a, b, c: a * b,
    Kind.DIVIDE: lambda a, b, c: a / b,
    Kind.LESS: lambda a, b, c: a < b,
    Kind.SELECT: lambda a, b, c: np.where(a != 0, b, c),
}
ROUNDED = {Kind.EXP: np.exp, Kind.LOG: np.log, Kind.SIN: np.sin, Kind.COS: np.cos}
ROUNDED |= {Kind.ATAN: np.arctan, Kind.SIGMOID: lambda a: 1 / (1 + np.exp(-a))}


def kernel(steps, input_widths, output_widths, **constants):
    codes = [int(code) for step in steps for code in step]
    settings = {"input_widths": input_widths, "output_widths": output_widths, "steps": codes}
    return native.kernel("RowArithmetic", settings | constants)


@np.errstate(all="ignore")
def test_every_kind_of_step(on_every_kernel):
    rng = np.random.default_rng(0)
    pairs, column = (rng.normal(0, 4, (2, 75, *width)).astype(np.float32) for width in ([2], []))
    pairs[0, :5, 1] = [0, np.inf, -np.inf, np.nan, 1000]
    steps = [(Kind.LOAD, 0, 1, 0), (Kind.LOAD, 1, 0, 0), (Kind.CONSTANT, 0, 0, 0)]
    for index, kind in enumerate([*EXACT, *ROUNDED]):
        steps += [(kind, 0, 1, 2), (Kind.STORE, 0, index, len(steps))]
    steps.append((Kind.STORE, 1, 0, 1))
    results, copy = kernel(steps, [2, 0], [16, 0], constants=[0.1]).run_numpy(pairs, column)

    a = pairs[..., 1]
    exact = np.stack([f(a, column, np.float32(0.1)) for f in EXACT.values()], 2)
    np.testing.assert_array_equal(results[..., : len(EXACT)], exact)
    rounded = np.stack([f(a.astype(float)) for f in ROUNDED.values()], 2)
    np.testing.assert_allclose(results[..., len(EXACT) :], rounded, rtol=5e-7)
    np.testing.assert_array_equal(copy, column, strict=True)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ((Kind.ADD, 0, 1, 0), "does not exist"),
        ((Kind.LOAD, 0, 2, 0), "does not exist"),
        ((Kind.STORE, 1, 0, 0), "does not exist"),
        ((len(Kind), 0, 0, 0), "is unknown"),
        ((Kind.STORE, 0, 1, 0), "every column"),
    ],
)
def test_a_faulty_program_is_refused(last, message):
    with pytest.raises(Error, match=message):
        kernel([(Kind.LOAD, 0, 0, 0), last], [2], [2])
