"""The limits and the weight layout of the 8-bit kernels (plugins/ops/int8_mlp)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_LAYERS = 4
MAX_CHANNELS = 2048
MAX_HIDDEN = 512
MAX_WIDTH = 2**14

# What one group's positive weights may add up to, and its negative ones: 255 * 128 fits 16 bits.
BUDGET = 128

_STRIP, _PANEL, _QUAD = 32, 16, 4


def budget_groups(channels: int) -> np.ndarray:
    """The group of each input channel, whose products a kernel may add up in 16 bits."""
    numbers = np.arange(channels)
    return numbers // 16 * 2 + numbers // 2 % 2


@dataclass(frozen=True)
class Stage:
    """activation(x * scale + bias) + zero, for each channel of the input or of a layer's sums."""

    scale: np.ndarray
    bias: np.ndarray
    zero: np.ndarray


def kernel_parameters(weights: Sequence[np.ndarray], stages: Sequence[Stage]) -> list[np.ndarray]:
    """From each layer's int8 [out_channels, channels], and the input's stage and each layer's."""
    words = []
    for layer in map(_padded, weights):
        quads = np.ascontiguousarray(layer, np.int8).view(np.int32)
        words += [quads.reshape(-1, _PANEL, layer.shape[1] // _QUAD).swapaxes(1, 2), layer.sum(1)]
    vectors = [_padded(x) for stage in stages for x in (stage.scale, stage.bias, stage.zero)]
    return [np.concatenate(words, None, dtype=np.int32), np.concatenate(vectors, dtype=np.float32)]


def _padded(array: np.ndarray) -> np.ndarray:
    return np.pad(array, [(0, -size % _STRIP) for size in array.shape])
