"""The limits and the weight layout of the fused EdgeConv kernel (plugins/ops/edge_conv)."""

import numpy as np

MAX_LAYERS = 3
MAX_WIDTH = 256
MAX_ATTENDED = 48  # Neighbours in attentive pooling, which shares the layout.

PANEL = 16


def kernel_layer(weights: np.ndarray, bias: np.ndarray, step: int = 2 * PANEL) -> list[np.ndarray]:
    """From weights [out_channels, channels]: panels of 16 output channels, and a bias. Both are
    filled up to a multiple of `step` channels."""
    spare = -len(weights) % step
    panels = np.pad(weights, [(0, spare), (0, 0)]).reshape(-1, PANEL, weights.shape[1])
    return [
        np.ascontiguousarray(x, np.float32)
        for x in (panels.swapaxes(1, 2), np.pad(bias, (0, spare)))
    ]


def plain_layer(panels: np.ndarray, bias: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Undoes `kernel_layer`."""
    return panels.swapaxes(1, 2).reshape(len(bias), -1)[:width], bias[:width]
