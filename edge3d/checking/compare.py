"""Holds one network's outputs to another's, an input at a time."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edge3d.backends.base import Feeds
from edge3d.checking.cases import Case
from edge3d.checking.reference import Reference
from edge3d.errors import Error, UnsuitableInput, explained

Outputs = Sequence[np.ndarray]
Network = Callable[[Feeds], Outputs]


@dataclass(frozen=True)
class Tolerance:
    error: float  # Relative to an output's largest value.
    rounding: float  # One rounding error of the arithmetic.


FLOAT32 = Tolerance(1e-4, 2.0**-23)
FLOAT16 = Tolerance(2e-2, 2.0**-13)

_NUDGE_SIZES = (1, 4, 16)  # In rounding errors. A long sum collects several.
_DRAWS = 12  # At each size.
_FEW_OUTCOMES = 4  # Those of two near ties.
_ATTEMPTS = 3  # To find an input of each kind that needs no excuse.
_WHOLE_RANGE = 2.0

NOTHING_CHECKED = (
    "nothing was checked, because the model gives the same output, or none, on every input. Give "
    "it real data with --inputs"
)


@dataclass(frozen=True)
class Comparison:
    items: int
    largest_error: float  # Of the inputs that were not excused, as is the median.
    median_error: float
    label_agreement: float  # The share of inputs whose first output peaks at the same place.
    tolerance: float
    is_exact: bool  # Whether no input was excused.
    excused: int
    fault: str | None

    @property
    def passed(self) -> bool:
        return self.fault is None

    def __str__(self) -> str:
        if self.fault:
            return self.fault
        held = (
            f"on {self.items - self.excused} inputs the largest relative error is "
            f"{self.largest_error:.1e} (limit {self.tolerance:.0e})"
        )
        excused = "the difference is no more than rounding makes in the model itself"
        if self.excused == self.items:
            return f"on {self.items} inputs {excused}"
        return f"{held}, and on {self.excused} more {excused}" if self.excused else held


class Judge:
    """Collects the verdicts of one comparison. It stops at the first fault.

    Args:
        reference: the ONNX model, which shows what rounding does. It is one of the two networks.
    """

    def __init__(
        self, expected: Network, reference: Reference, tolerance: Tolerance, seed: int = 0
    ) -> None:
        self.expected, self._reference, self._tolerance = expected, reference, tolerance
        self.rng = np.random.default_rng(seed)
        self.fault: str | None = None
        self._errors: list[float] = []
        self._agreements: list[bool] = []
        self._excused = 0
        self.cases_run: list[Case] = []  # The made-up ones that the model takes.
        self._results: set[bytes] = set()

    def try_cases(self, actual: Network, cases: Iterable[Case]) -> None:
        refusal = None
        for case in cases:
            for _ in range(1 if case.is_users else _ATTEMPTS):
                feeds = case.draw(self.rng)
                try:
                    with explained(f"the model itself cannot run on {case.name}"):
                        expected = self.expected(feeds)
                except Error as error:  # A model need not take every size that its file allows.
                    if case.is_users:
                        raise
                    refusal = refusal or error
                    break
                try:
                    outputs = actual(feeds)
                except UnsuitableInput as error:  # Nor an engine every scale.
                    if case.is_users:
                        raise Error(f"in {case.name}, {error}") from error
                    refusal = refusal or error
                    break
                self.cases_run += [] if case.is_users else [case]
                if not self.weigh(case.name, feeds, outputs, expected):
                    break
            if self.fault:
                return
        if refusal and not self._agreements:
            raise Error(f"{refusal} Give shapes that it takes, or its own data with --inputs.")

    def weigh(self, name: str, feeds: Feeds, actual: Outputs, expected: Outputs) -> bool:
        """Says whether the input had to be excused."""
        self._agreements.append(peaks_agree(actual, expected))
        self._results.add(b"".join(x[np.isfinite(x)].tobytes() for x in expected))
        if malformed := _malformation(feeds, actual, expected):
            self.fault = f"on {name}, {malformed}"
            return False
        errors = _errors(actual, expected)
        if self.is_close(actual, expected):
            self._errors.append(errors.max())
        elif not self.is_close(self.expected(feeds), expected):
            self.fault = f"on {name}, the model itself gives another result each time"
        elif self._is_rounding(feeds, actual, expected):
            self._excused += 1
            return True
        else:
            self._errors.append(errors.max())
            output = int((errors / self._limits(expected)).max(1).argmax())
            self.fault = (
                f"on {name}, output {output} is off by {errors[output, 0]:.1e} of its range "
                f"(limit {self._tolerance.error:.0e}), which rounding does not explain"
            )
        return False

    def is_close(self, actual: Outputs, expected: Outputs) -> bool:
        return bool(np.all(_errors(actual, expected) <= self._limits(expected)))

    def _limits(self, expected: Outputs) -> np.ndarray:
        """Not one label or index may differ without a reason."""
        return np.array([[self._tolerance.error if _is_real(x) else 1e-12] for x in expected])

    def _is_rounding(self, feeds: Feeds, actual: Outputs, expected: Outputs) -> bool:
        """Whether nudging the model's own arithmetic accounts for the difference.

        Few near ties allow few outcomes, and some draw must then give the very same one. Where
        there are too many to try, some draw must move the result at least half as far.
        """
        errors, limits = _errors(actual, expected), self._limits(expected)
        # A draw is to reproduce whichever of the two is not the reference.
        own, other = (expected, actual) if self.expected is self._reference else (actual, expected)
        outcomes, reach = [own], np.zeros_like(errors)
        for size in np.repeat(_NUDGE_SIZES, _DRAWS) * self._tolerance.rounding:
            nudged = self._reference.nudged(feeds, size, self.rng)
            if self.is_close(nudged, other):
                return True
            if len(outcomes) <= _FEW_OUTCOMES and not any(
                self.is_close(nudged, x) for x in outcomes
            ):
                outcomes.append(nudged)
            reach = np.maximum(reach, np.minimum(_errors(nudged, own), _WHOLE_RANGE))
            if len(outcomes) > _FEW_OUTCOMES and np.all(errors <= np.maximum(limits, 2 * reach)):
                return True
        return False

    def verdict(self) -> Comparison:
        fault, errors = self.fault, self._errors or [0.0]
        if not fault and len(self._results - {b""}) < 2:
            fault = NOTHING_CHECKED
        return Comparison(
            len(self._agreements),
            float(max(errors)),
            float(statistics.median(errors)),
            float(np.mean(self._agreements)),
            self._tolerance.error,
            not self._excused,
            self._excused,
            fault,
        )


def _is_real(output: np.ndarray) -> bool:
    return output.dtype.kind == "f"


def peaks_agree(actual: Outputs, expected: Outputs) -> bool:
    got, wanted = (int(x[0].argmax()) if x[0].size else 0 for x in (actual, expected))
    return got == wanted


def _malformation(feeds: Feeds, actual: Outputs, expected: Outputs) -> str | None:
    """What no rounding can excuse."""
    if len(actual) != len(expected):
        return f"there are {len(actual)} outputs instead of {len(expected)}"
    has_absent_rows = not all(np.isfinite(x).all() for x in feeds.values())
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if got.shape != wanted.shape:
            return f"output {index} has shape {list(got.shape)} instead of {list(wanted.shape)}"
        defined = np.isfinite(wanted)
        if not np.isfinite(got[defined]).all():
            return f"output {index} has values that are not finite"
        # From finite inputs, a NaN is only the model's own overflow, which need not be repeated.
        if has_absent_rows and not np.array_equal(got[~defined], wanted[~defined], equal_nan=True):
            return f"output {index} does not mark the same rows as absent"
    return None


def _errors(actual: Outputs, expected: Outputs) -> np.ndarray:
    """[outputs, 2]: the largest and the median error. A flip may raise one alone, being local.

    For labels and indices, the share that differ.
    """
    errors = np.zeros((len(expected), 2))
    for row, got, wanted in zip(errors, actual, expected, strict=True):
        if got.shape != wanted.shape:
            row[:] = np.inf
        elif not _is_real(wanted):
            row[:] = np.count_nonzero(got != wanted) / max(wanted.size, 1)
        elif (defined := np.isfinite(wanted)).any():
            values = wanted[defined].astype(np.float64)
            gaps = np.nan_to_num(np.abs(got[defined] - values), nan=np.inf, posinf=np.inf)
            row[:] = np.array([gaps.max(), np.median(gaps)]) / np.abs(values).max(initial=1e-30)
    return errors
