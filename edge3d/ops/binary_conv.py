"""Binary convolution and linear layers: their ONNX functions, and the layout of their weights.

Both give the unscaled dot products of sign(x) with the weights' signs. Scale, bias and thresholds
follow as standard operators.
"""

import math
from collections.abc import Sequence

import numpy as np

from edge3d.errors import Error
from edge3d.ops.body_parts import constants
from edge3d.ops.schema import Schema, declare

WORD_BITS = 32
MAX_WINDOW = 1024  # The kernels' limit on a kernel, stride, dilation, padding or pool.

# Div and Mod, because TensorRT's parser has no bitwise operators.
_SIGNS = f"""
    {constants(zero=0.0, plus=1.0, minus=-1.0, origin=[0], new_axis=[1], flat=[-1])}
    is_plus = GreaterOrEqual (x, zero)
    signs = Where (is_plus, plus, minus)

    shape = Constant <value_ints: ints = @weight_shape> ()
    powers = Constant <value = int32[8] {{1, 2, 4, 8, 16, 32, 64, 128}}> ()
    two = Constant <value = int32 {{2}}> ()
    bytes = Cast <to = 6> (weights)
    column = Unsqueeze (bytes, new_axis)
    shifted = Div (column, powers)
    bit_rows = Mod (shifted, two)
    all_bits = Reshape (bit_rows, flat)
    count = ReduceProd (shape)
    bits = Slice (all_bits, origin, count)
    ones = Cast <to = 1> (bits)
    twos = Add (ones, ones)
    flat_weights = Sub (twos, plus)
    weight_signs = Reshape (flat_weights, shape)
"""

BODIES = {
    "BinaryConv": f"""
        BinaryConv <weight_shape, strides, dilations, pads, group> (x, weights) => (sums) {{
            {_SIGNS}
            sums = Conv <strides: ints = @strides, dilations: ints = @dilations,
                         pads: ints = @pads, group: int = @group> (signs, weight_signs)
        }}
    """,
    "BinaryLinear": f"""
        BinaryLinear <weight_shape> (x, weights) => (sums) {{
            {_SIGNS}
            columns = Transpose (weight_signs)
            sums = MatMul (signs, columns)
        }}
    """,
}
declare(*(Schema(name, body) for name, body in BODIES.items()))


def to_file_bits(is_plus: np.ndarray) -> np.ndarray:
    """Weights as model.onnx holds them: uint8, in row-major order, lowest bit first."""
    return np.packbits(is_plus, axis=None, bitorder="little")


def from_file_bits(data: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    count = math.prod(shape)
    if min(shape) < 1 or data.dtype != np.uint8 or data.shape != (-(-count // 8),):
        raise Error(f"binary weights do not fit their shape {list(shape)}. Export the model again.")
    return np.unpackbits(data, count=count, bitorder="little").view(bool).reshape(shape)


def words_for(bits: int) -> int:
    return -(-bits // WORD_BITS)


def in_blocks(values: np.ndarray) -> np.ndarray:
    """Splits the last axis into [words, 32], filled up with zeros."""
    spare = -values.shape[-1] % WORD_BITS
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)])
    return padded.reshape(*values.shape[:-1], padded.shape[-1] // WORD_BITS, WORD_BITS)


def pack_words(bits: np.ndarray) -> np.ndarray:
    """Packs the last axis into int32 words, lowest bit first."""
    data = np.packbits(in_blocks(bits), axis=-1, bitorder="little")
    return np.ascontiguousarray(data).view("<i4")[..., 0]


def unpack_words(words: np.ndarray, count: int) -> np.ndarray:
    """The first `count` bits along the last axis."""
    data = np.ascontiguousarray(words, "<i4").view(np.uint8)
    return np.unpackbits(data, axis=-1, count=count, bitorder="little").view(bool)


def kernel_weights(is_plus: np.ndarray) -> np.ndarray:
    """[out_channels, *taps, channels] as the kernels read it: int32 [blocks, taps * words, 32]."""
    words = pack_words(is_plus).reshape(len(is_plus), -1)
    return np.ascontiguousarray(in_blocks(words.T).transpose(1, 0, 2))
