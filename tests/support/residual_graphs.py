"""Binary residual blocks as other tools write them.

Every constant is a small multiple of 1/8, so that no arithmetic rounds and results must be equal.
"""

import numpy as np
import onnx_ir as ir

from edge3d.graph.functions import functions_for
from support import graphs

WIDTH = 40
GRID = """
    grid = edge3d.BirdsEye <corner = [0.0, 0.0, 0.0], shape = [24, 30, 40], cell = 1.0,
                            slice_height = 1.0, margin = 0> (x)
    doubled = Mul (grid, two)
    bipolar = Sub (doubled, one)
    occupied = ReduceMax (grid, channel_axis)
"""


def layer(source, name, window="pads = [1, 1, 1, 1]"):
    """Defines `name`: a binary convolution of `source`, with a scale and a bias."""
    return f"""
        {name}_test = GreaterOrEqual ({source}, zero)
        {name}_signs = Where ({name}_test, one, minus)
        [{name}] {name}_sums = Conv <{window}> ({name}_signs, weights)
        {name}_scaled = Mul ({name}_sums, scale)
        {name} = Add ({name}_scaled, bias)
    """


def model_of(body, x):
    rng = np.random.default_rng(0)

    def eighths(*shape):
        return rng.choice([-3, -2, -1, 1, 2, 3], shape) / 8

    sizes = ", ".join(map(str, x.shape[1:]))
    proto = graphs.from_text(
        f"""blocks (float[batch, {sizes}] x) => (float[batch, channels, height, width] y)
            <float[batch, 40, 24, 30] grid> {{ {body} }}""",
        **{"zero": 0.0, "one": 1.0, "two": 2.0, "minus": -1.0, "channel_axis": [1]},
        **{name: eighths(WIDTH, 1, 1) for name in ("scale", "bias", "slopes")},
        weights=rng.choice([-1.0, 1.0], (WIDTH, WIDTH, 3, 3)),
        head=eighths(5, WIDTH, 1, 1),
        head_bias=eighths(5),
    )
    proto.opset_import.add(domain="edge3d", version=1)
    model = ir.from_proto(proto)
    model.functions.update(functions_for(model))
    return ir.to_proto(model)


def images():
    return np.random.default_rng(1).integers(-9, 9, (2, WIDTH, 6, 7)).astype(np.float32)


def sweeps():
    """Two small things, one in a corner, and a sweep with nothing in range."""
    points = np.random.default_rng(1).random((2, 40, 3), np.float32) * np.float32([3, 3, 40])
    points[0, 20:] += [11, 14, 0]
    points[1] -= 50
    return points


HALVING = "pads = [1, 1, 1, 1], strides = [2, 2]"
SPARSE = {
    "masked": f"""mask = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (occupied)
        {layer("bipolar", "a", HALVING)} p = Mul (a, mask)
        {layer("p", "b")} r = PRelu (b, slopes) s = Add (r, p) q = Mul (mask, s)
        y = Conv (q, head, head_bias)""",
    "masked before the shortcut": f"""{layer("bipolar", "a")} m = Mul (a, occupied)
        p = Add (m, bias) {layer("p", "b")} q = Mul (b, occupied) y = Add (q, p)""",
    "unmasked": f"""{layer("bipolar", "a", HALVING)} p = PRelu (a, slopes)
        {layer("p", "b", "pads = [2, 2, 2, 2], dilations = [2, 2]")} q = Add (b, p)
        y = Conv (q, head, head_bias)""",
    "unmasked, from bits to bits": layer("bipolar", "a") + layer("a", "y", "pads = [0, 1, 2, 0]"),
}
