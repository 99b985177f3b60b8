"""Compares an engine with its model."""

from collections.abc import Sequence

import numpy as np

from edge3d.backends.base import Feeds, Shapes
from edge3d.checking.cases import Case, made_up_cases, users_cases
from edge3d.checking.compare import FLOAT16, FLOAT32, Comparison, Judge, Network
from edge3d.checking.int8_error import Int8Comparison, compare_int8
from edge3d.checking.reference import Reference
from edge3d.files import StrPath
from edge3d.runtime.engine import Engine

_SMALL_BATCH = 3
_LARGE_BATCH = 32  # Where the plan itself has no limit.
_ANY_BATCH = 2**30


def verify(
    engine: Engine,
    reference: Reference,
    *,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    rounds: int = 1,
    seed: int = 0,
) -> Comparison:
    """On the user's `inputs`, on `rounds` of each kind of made-up input, and in batches."""
    manifest, nearest = engine.manifest, engine.runner.nearest_shape
    judge = Judge(reference, reference, FLOAT16 if manifest.fp16 else FLOAT32, seed)

    run = _network(engine)
    made_up = made_up_cases(manifest.inputs, shapes, nearest, fp16=manifest.fp16)
    judge.try_cases(run, [*users_cases(manifest.inputs, inputs, nearest), *made_up * rounds])
    is_batched = all(port.has_free_batch for port in manifest.inputs)
    if is_batched and not judge.fault and judge.cases_run:
        smallest, limit = engine.nearest_batch(1), engine.nearest_batch(_ANY_BATCH)
        largest = _LARGE_BATCH if limit == _ANY_BATCH else limit
        _try_batches(judge, run, judge.cases_run[0], smallest, largest)
    return judge.verdict()


def verify_int8(
    engine: Engine, in_float: Reference | Engine, inputs: Sequence[Feeds]
) -> Int8Comparison:
    """A float engine that has passed its own check is quicker than the model, on large clouds."""
    expected = _network(in_float) if isinstance(in_float, Engine) else in_float
    return compare_int8(_network(engine), expected, inputs, engine.manifest.int8_error)


def _network(engine: Engine) -> Network:
    return lambda feeds: list(engine.run(feeds).values())


def _try_batches(judge: Judge, run: Network, case: Case, smallest: int, largest: int) -> None:
    """Each row of a batch must be what its item gives alone. That needs no run of the model."""
    items = [_rows(case.draw(judge.rng), slice(1)) for _ in range(max(largest, _SMALL_BATCH))]
    alone = [[x[:1] for x in run(_batch([item] * smallest))] for item in items[:largest]]
    for size in sorted({min(max(_SMALL_BATCH, smallest), largest), largest}):
        feeds = _batch(items[:size])
        together = run(feeds)
        has_rows = all(x.shape[:1] == (size,) for x in together)
        rows = [[x[row : row + 1] for x in together] for row in range(size if has_rows else 0)]
        differing = [row for row, x in enumerate(rows) if not judge.is_close(x, alone[row])]
        if not has_rows or (differing and _items_interact(judge.expected, items)):
            judge.weigh(f"a batch of {size}", feeds, together, judge.expected(feeds))
            differing = []
        for row in differing:
            name = f"item {row} of a batch of {size}"
            judge.weigh(name, items[row], rows[row], judge.expected(items[row]))
            if judge.fault:
                return
        if judge.fault:
            return


def _items_interact(model: Network, items: list[Feeds]) -> bool:
    """As under dynamic quantisation, which takes its range from the whole batch."""
    one, other = (model(_batch([items[0], second])) for second in (items[0], _louder(items[1])))
    return not all(
        np.array_equal(x[:1], y[:1], equal_nan=True) for x, y in zip(one, other, strict=True)
    )


def _louder(feeds: Feeds) -> Feeds:
    return {name: 2 * x if x.dtype.kind == "f" else x for name, x in feeds.items()}


def _rows(feeds: Feeds, rows: slice) -> Feeds:
    return {name: x[rows] for name, x in feeds.items()}


def _batch(items: list[Feeds]) -> Feeds:
    return {name: np.concatenate([item[name] for item in items]) for name in items[0]}
