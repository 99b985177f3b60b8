"""Holds an exported model to the torch model, and finds any free axis that it is wrong along."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from edge3d.backends.base import Feeds
from edge3d.checking.cases import Case, made_up_cases, users_cases
from edge3d.checking.compare import FLOAT32, Comparison, Judge
from edge3d.checking.reference import Reference
from edge3d.errors import Error, UnsuitableInput, explained
from edge3d.files import StrPath
from edge3d.manifest import Port
from edge3d_export.adapt import Helpers
from edge3d_export.portable_calls import PortableCalls
from edge3d_export.ties import LowestIndexWinsTies
from edge3d_export.tracing import FreeAxis

_BATCHES = (1, 3)
_FEW_POINTS = 32


class WrongAlong(Exception):
    def __init__(self, axis: FreeAxis, reason: str) -> None:
        self.axis, self.reason = axis, reason


class _CannotRun(Error):
    pass


@torch.no_grad()
def run_torch(model: nn.Module, inputs: Sequence[Tensor], dtype: torch.dtype) -> list[np.ndarray]:
    """The tensors that the model makes as it goes are of `dtype` too, unless it names another."""
    twin = copy.deepcopy(model).cpu().to(dtype).eval()
    with ExitStack() as stack, PortableCalls(), LowestIndexWinsTies():
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(dtype)
        outputs = twin(*(x.to(dtype, copy=True) if x.is_floating_point() else x for x in inputs))
    return [x.numpy() for x in outputs]


class ExportCheck:
    def __init__(
        self,
        model: nn.Module,
        helpers: Helpers,
        data: bytes,
        ports: list[Port],
        axes: list[FreeAxis],
    ) -> None:
        self._helpers = helpers
        self._model, self._ports, self._axes = model, ports, axes
        with explained("ONNX Runtime cannot open the exported model", "Please report this."):
            self._reference = Reference(onnx.load_model_from_string(data), nudges_inputs=True)
        self._judge = Judge(self._expected, self._reference, FLOAT32)
        self._last_shapes: list[tuple[int, ...]] = []

    def run(self, examples: list[Tensor], inputs: StrPath | None) -> Comparison:
        """On the example, at other sizes, on the user's inputs and on made-up ones of many kinds.

        Raises:
            WrongAlong: where the fault appears only at another size than was traced.
        """
        given = {port.name: x.numpy() for port, x in zip(self._ports, examples, strict=True)}
        self._try([Case("the example", lambda _: given, is_users=True)], self._axes)

        batch = [axis for axis in self._axes if axis.is_batch]
        usual = _resized([list(x.shape) for x in examples], batch, 1)
        for axis in self._axes:
            for size in sorted({*axis.doubtful_sizes, *(_BATCHES if axis.is_batch else ())}):
                self._try(self._made_up(_resized(usual, [axis], size))[:1], [axis])
        counts = [axis for axis in self._axes if not axis.is_batch]
        self._try([*users_cases(self._ports, inputs), *self._made_up(usual)], counts)
        return self._judge.verdict()

    def _made_up(self, shapes: list[list[int]]) -> list[Case]:
        names = [port.name for port in self._ports]
        return made_up_cases(self._ports, dict(zip(names, shapes, strict=True)))

    def _try(self, cases: list[Case], suspects: list[FreeAxis]) -> None:
        if self._judge.fault:
            return
        refusal = None
        try:
            with explained("cannot check the exported model"):
                self._judge.try_cases(self._actual, cases)
        except _CannotRun as error:
            refusal = error
        for axis in suspects if refusal or self._judge.fault else ():
            index, place = axis.places[0]
            if (size := self._last_shapes[index][place]) != axis.size:
                problem = "cannot run" if refusal else "differs from torch"
                raise WrongAlong(axis, f"at a size of {size}, the traced graph {problem}")
        if refusal:
            raise refusal

    def _actual(self, feeds: Feeds) -> list[np.ndarray]:
        self._last_shapes = [x.shape for x in feeds.values()]
        try:
            with explained("ONNX Runtime cannot run the exported model"):
                return self._reference(feeds)
        except Error as error:
            counts = [x.places[0] for x in self._axes if not x.is_batch]
            # Refusing a handful of points is no wrong answer, and no reason to fix their number.
            if any(self._last_shapes[index][axis] < _FEW_POINTS for index, axis in counts):
                raise UnsuitableInput(*error.args) from error
            raise _CannotRun(*error.args) from error

    def _expected(self, feeds: Feeds) -> list[np.ndarray]:
        inputs = [torch.from_numpy(x) for x in feeds.values()]
        # Absent points have a meaning only in edge3d's operators.
        is_whole = all(x.isfinite().all() for x in inputs)
        with self._helpers.as_written() if is_whole else self._helpers.swapped():
            try:
                return run_torch(self._model, inputs, torch.float64)
            except RuntimeError:  # Some models ask for float32 by name.
                return run_torch(self._model, inputs, torch.float32)


def _resized(shapes: list[list[int]], axes: list[FreeAxis], size: int) -> list[list[int]]:
    places = {place for axis in axes for place in axis.places}
    return [
        [size if (index, axis) in places else old for axis, old in enumerate(shape)]
        for index, shape in enumerate(shapes)
    ]
