"""EdgeConv on the training kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edge3d.nn import EdgeConv
from edge3d.nn.binary import sign
from edge3d_train.fused.parts import (
    CHANNEL_STEP,
    as_affine,
    effective_weight,
    run_gradient,
    run_training,
    sample_of,
)

_SAMPLED_EDGES = 2048
_MAX_WIDTH = 256  # The kernel's limit.


class FusedEdgeConv(EdgeConv):
    def forward(
        self, features: Tensor, neighbours: Tensor, centres: Tensor | None = None
    ) -> Tensor:
        norms: list[Any] = list(self.norms)
        widths = [norm.num_features for norm in norms]
        if max(widths) > _MAX_WIDTH:
            return super().forward(features, neighbours, centres)

        # An edge is a small difference of two terms, which bfloat16 would blur.
        with torch.autocast("cpu", enabled=False):
            inputs = [features.float(), (features if centres is None else centres).float()]
            terms, sample = self._first_layer(inputs, neighbours)
        parameters = []
        for layer, norm in zip(self.layers, norms[1:], strict=True):
            weight = effective_weight(layer)
            if self.binary and norm is norms[-1]:
                parameters += [weight, torch.zeros(len(weight))]
                break
            sample = functional.linear(sign(sample) if self.binary else sample.relu(), weight)
            scale, shift = as_affine(norm, sample)
            parameters += [weight * scale[:, None], shift]
            sample = torch.addcmul(shift, sample, scale)

        pooled = _EdgeMlp.apply(
            *(_padded_channels(x, axes=1) for x in terms),
            neighbours,
            torch.cat([_padded_channels(x, x.ndim).flatten() for x in parameters]),
            {"widths": [x + -x % CHANNEL_STEP for x in widths], "binary": int(self.binary)},
        )[..., : widths[-1]]
        return norms[-1](pooled) if self.binary else pooled.relu()

    def _first_layer(self, inputs: list[Tensor], indices: Tensor) -> tuple[list[Tensor], Tensor]:
        """The neighbours' and the centres' terms, and a sample of the edges, all normalised."""
        weights = [self.neighbour.weight, self.centre.weight - self.neighbour.weight]
        if self.has_binary_edges:
            inputs = [sign(x) for x in inputs]
            weights = [sign(self.neighbour.weight), sign(self.centre.weight)]
        sample = functional.linear(
            _sample_edges(inputs[0], inputs[1], indices), torch.cat(weights, 1)
        )
        scale, shift = as_affine(self.norms[0], sample)
        terms = [
            functional.linear(x, weight * scale[:, None], bias)
            for x, weight, bias in zip(inputs, weights, (None, shift), strict=True)
        ]
        return terms, torch.addcmul(shift, sample, scale)


def _sample_edges(features: Tensor, centres: Tensor, indices: Tensor) -> Tensor:
    """Each row is a neighbour's features and then its centre's."""
    _, count, k = indices.shape
    edges = sample_of(indices.numel(), _SAMPLED_EDGES)
    neighbours = indices.flatten()[edges] + edges // (count * k) * features.shape[1]
    rows = [(features, neighbours), (centres, edges // k)]
    return torch.cat([x.flatten(0, 1).index_select(0, chosen) for x, chosen in rows], 1)


def _padded_channels(x: Tensor, axes: int) -> Tensor:
    """Pads each of the last `axes` axes with zeros, to a multiple of CHANNEL_STEP."""
    padding = [n for size in reversed(x.shape[-axes:]) for n in (0, -size % CHANNEL_STEP)]
    return functional.pad(x, padding) if any(padding) else x


class _EdgeMlp(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        *inputs, context.attributes = arguments
        pooled, winners = run_training("EdgeMlp", *inputs, **context.attributes)
        context.save_for_backward(*inputs, winners)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_parameters, *for_terms = run_gradient(
            "EdgeMlpGradient", *context.saved_tensors, gradient, **context.attributes
        )
        return *for_terms, None, for_parameters, None
