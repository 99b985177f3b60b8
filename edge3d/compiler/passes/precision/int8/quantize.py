"""--int8: calibrates on some of the user's inputs, and tries the result on the others.

While the outputs are too far from the float graph's, the layer that moves them most on its own
goes back to float.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from edge3d.backends.base import Feeds
from edge3d.checking.int8_error import output_error
from edge3d.compiler.editor import Editor, Remark, tidy
from edge3d.compiler.passes.precision.int8.calibration import calibrate, outputs_on
from edge3d.compiler.passes.precision.int8.kernels import write_kernels
from edge3d.compiler.passes.precision.int8.rounding import round_layer
from edge3d.compiler.passes.precision.int8.standard_nodes import write_nodes
from edge3d.compiler.passes.precision.int8.units import Form, Unit, find_units
from edge3d.errors import Error
from edge3d.terminal import track

_HELD_OUT_EVERY = 4
_MARGIN = 0.8  # Of the limit. Other inputs, and a back end's own kernels, differ a little.


@dataclass(frozen=True)
class Quantizer:
    inputs: Sequence[Feeds]
    limit: float  # Of `output_error`.
    threads: int = 1

    def __post_init__(self) -> None:
        if len(self.inputs) < 2:
            raise Error(
                "--int8 needs inputs to calibrate on and others to check on, and there is only "
                "one. Give a folder of 16 or more typical inputs with --inputs."
            )
        if not self.limit > 0:
            raise Error(f"int8 cannot keep within an error of {self.limit}. Allow more than zero.")

    @property
    def held_out(self) -> list[Feeds]:
        return list(self.inputs[1::_HELD_OUT_EVERY])

    @property
    def calibrating(self) -> list[Feeds]:
        return [x for index, x in enumerate(self.inputs) if index % _HELD_OUT_EVERY != 1]

    def quantize(self, edit: Editor) -> None:
        units = find_units(edit)
        if not units:
            return
        trials = _Trials(edit, units, self)
        chosen, goal = {unit.key: unit for unit in units}, _MARGIN * self.limit
        if trials.error(chosen) > goal:
            alone = {key: trials.error([key]) for key in track(list(chosen), "Trying each layer")}
            for key in track(sorted(alone, key=lambda x: -alone[x]), "Leaving layers in float"):
                reason = f"in int8, it alone moves the outputs by {alone[key]:.1%}"
                edit.remarks += [Remark(name, False, reason) for name in chosen.pop(key).names]
                if max(map(alone.__getitem__, chosen), default=0) <= goal >= trials.error(chosen):
                    break
        trials.write(edit, list(chosen.values()))
        edit.remarks += [Remark(x, True, "runs in int8") for u in chosen.values() for x in u.names]


class _Trials:
    def __init__(self, edit: Editor, units: Sequence[Unit], quantizer: Quantizer) -> None:
        self._model, self._target = edit.model, edit.target
        self._running = quantizer.held_out, quantizer.threads, not edit.target.is_cpu
        self._records = calibrate(edit.model, units, quantizer.calibrating, quantizer.threads)
        self._rounded = {
            unit.key: list(map(round_layer, unit.layers, self._records[unit.key]))
            for unit in units
            if unit.form is not Form.NODES
        }
        self._expected = list(outputs_on(edit.model, *self._running))

    def write(self, edit: Editor, units: Sequence[Unit]) -> None:
        write_kernels(edit, [x for x in units if x.form is not Form.NODES], self._rounded)
        write_nodes(edit, [x for x in units if x.form is Form.NODES], self._records)

    def error(self, keys: Collection[str]) -> float:
        """With these units in int8."""
        edit = Editor(self._model.clone(), self._target)
        self.write(edit, [unit for unit in find_units(edit) if unit.key in keys])
        tidy(edit.model)
        return output_error(list(outputs_on(edit.model, *self._running)), self._expected)
