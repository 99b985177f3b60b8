"""Compares an engine with its model, which stock ONNX Runtime runs without edge3d's kernels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from edge3d.backends.base import Feeds, Shapes
from edge3d.backends.onnxruntime.cpu import stock_session
from edge3d.checking.inputs import feeds_for
from edge3d.errors import explained
from edge3d.runtime.engine import Engine

Network = Callable[[Feeds], Sequence[np.ndarray]]

# Errors are relative to an output's largest value.
FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 2e-2
# Where rounding can flip a sign or swap two neighbours, one flip can change a whole item. The
# limit is then on the median item, and most labels must agree.
ROUNDING_TOLERANCE = 5e-2
ROUNDING_AGREEMENT = 0.75
# Among thousands of labels, a few come from scores that tie to within rounding.
TIED_LABEL_SHARE = 5e-3


@dataclass(frozen=True)
class Comparison:
    items: int
    largest_error: float
    median_error: float
    label_agreement: float  # The share of items whose first output peaks at the same place.
    tolerance: float
    is_exact: bool  # Whether every item, not only the median one, is held to the tolerance.

    @property
    def passed(self) -> bool:
        if self.is_exact:
            return self.largest_error <= self.tolerance
        return self.median_error <= self.tolerance and self.label_agreement >= ROUNDING_AGREEMENT

    def __str__(self) -> str:
        which, error = (
            ("largest", self.largest_error) if self.is_exact else ("median", self.median_error)
        )
        return (
            f"on {self.items} inputs the {which} relative error is {error:.1e} (limit "
            f"{self.tolerance:.0e}) and {self.label_agreement:.0%} of labels agree"
        )


def compare(
    actual: Network, expected: Network, inputs: Iterable[Feeds], *, is_exact: bool, fp16: bool
) -> Comparison:
    errors, agreements = [], []
    for feeds in inputs:
        pairs = list(zip(actual(feeds), expected(feeds), strict=True))
        items = len(next(iter(feeds.values())))
        errors.append(np.max([_item_errors(*pair, items) for pair in pairs], axis=0))
        agreements += [_agreement(*pairs[0])] * items
    every = np.concatenate(errors)
    exact_tolerance = FLOAT16_TOLERANCE if fp16 else FLOAT32_TOLERANCE
    return Comparison(
        len(every),
        float(every.max()),
        float(np.median(every)),
        float(np.mean(agreements)),
        exact_tolerance if is_exact else ROUNDING_TOLERANCE,
        is_exact,
    )


def _item_errors(actual: np.ndarray, expected: np.ndarray, items: int) -> np.ndarray:
    if actual.shape != expected.shape:
        return np.full(items, np.inf)
    rows = items if actual.shape[:1] == (items,) else 1
    got, wanted = (x.astype(np.float64).reshape(rows, -1) for x in (actual, expected))
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    if expected.dtype.kind != "f":
        share = differs.mean(1)
        return np.broadcast_to(np.where(share <= TIED_LABEL_SHARE, 0, share), items)
    scale = np.abs(wanted).max(where=np.isfinite(wanted), initial=1e-30)
    gaps = np.abs(np.subtract(got, wanted, out=np.zeros_like(got), where=differs))
    return np.broadcast_to(np.nan_to_num(gaps, nan=np.inf).max(1, initial=0) / scale, items)


def _agreement(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return 0.0
    if expected.dtype.kind != "f":
        return float(np.mean(actual == expected))
    got, wanted = (x.reshape(len(x) if x.ndim > 1 else 1, -1) for x in (actual, expected))
    # A label that ties with the best, to within rounding, agrees with it.
    chosen = np.take_along_axis(wanted, got.argmax(1)[:, None], 1)[:, 0]
    return float(np.mean(~(chosen < wanted.max(1) - FLOAT32_TOLERANCE * np.abs(wanted).max(1))))


def verify(
    engine: Engine, model: onnx.ModelProto, calls: int = 4, shapes: Shapes | None = None
) -> Comparison:
    """Runs both on fresh random inputs, in batches of one to three."""
    rng = np.random.default_rng()
    manifest = engine.manifest
    with explained("ONNX Runtime cannot run the model", "Check that the model is valid."):
        reference = stock_session(model.SerializeToString())
        return compare(
            lambda feeds: list(engine.run(feeds).values()),
            lambda feeds: reference.run(None, feeds),
            (feeds_for(engine, rng, 1 + call % 3, shapes) for call in range(calls)),
            is_exact=manifest.is_exact,
            fp16=manifest.fp16,
        )
