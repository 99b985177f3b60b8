"""Running a built engine."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from edge3d import backends
from edge3d.backends.base import Runner
from edge3d.errors import Error, explained
from edge3d.files import StrPath
from edge3d.manifest import Manifest
from edge3d.runtime.inputs import CategoryInput, Input, Ragged, encoded_categories
from edge3d.runtime.plan_file import read_plan

_UNSAVED = "the new engine"


class Engine:
    """An engine from `edge3d build`, ready to run. Threads may share one.

    Args:
        path: the plan.
        threads: CPU threads for one call.
    """

    def __init__(self, path: StrPath, threads: int = 1) -> None:
        self._open(read_plan(path), threads, str(path))

    @classmethod
    def from_plan(cls, plan: bytes, threads: int = 1) -> "Engine":
        """Opens a plan that was built in this process and never saved."""
        engine = cls.__new__(cls)
        engine._open(plan, threads, _UNSAVED)
        return engine

    def _open(self, plan: bytes, threads: int, name: str) -> None:
        if not isinstance(threads, int) or not 1 <= threads <= 1024:
            raise Error(f"threads must be a whole number from 1 to 1024, not {threads!r}.")
        self.manifest = manifest = Manifest.find(plan, name)
        backend = backends.named(manifest.backend)
        if obstacle := backend.obstacle():
            raise Error(
                f"{name} needs the {backend.name} back end, but {obstacle.rstrip('.')}. "
                f"To rebuild it for this machine: {manifest.build_command()}"
            )
        remedy = f"Rebuild it here: {manifest.build_command()}" if name != _UNSAVED else ""
        with explained(f"cannot load {name}", remedy):
            self.runner: Runner = backend.load(plan, manifest, threads)
        # Rows left out of one cloud would no longer match those of another.
        drops = manifest.task == "classify" and sum(x.is_cloud for x in manifest.inputs) == 1
        self._inputs: dict[str, Input | CategoryInput] = {
            port.name: CategoryInput(port) if port.categories else Input(port, drops_absent=drops)
            for port in manifest.inputs
        }
        self._required = [port.name for port in manifest.inputs if port.default is None]
        self._only_input = next(iter(self._inputs.values())) if len(self._inputs) == 1 else None

    @property
    def labels(self) -> list[str] | None:
        """The class names, where the model has them."""
        return self.manifest.labels

    @property
    def task(self) -> str | None:
        """What its outputs are: "classify", "segment", "detect", or None for anything else."""
        return self.manifest.task

    def largest_batch(self, wanted: int) -> int:
        """`wanted`, or as much of it as one call takes."""
        return min(self.nearest_batch(wanted), wanted)

    def nearest_batch(self, wanted: int) -> int:
        port = self.manifest.inputs[0]
        shape = [size if isinstance(size, int) else wanted for size in port.shape]
        return self.runner.nearest_shape(port.name, shape)[0] if shape else 1

    def __call__(self, value: Any, stream: int | None = None) -> Any:
        """Runs an engine that needs one input, and returns its first output."""
        only = self._only_input
        if only is None:
            if len(self._required) == 1:
                return self.run({self._required[0]: value}, stream)[self.manifest.outputs[0].name]
            raise Error(f"this engine has inputs {', '.join(self._inputs)}. Use run({{name: x}}).")
        if type(value) is not np.ndarray and _is_on_device(value):
            return self._run_on_device({only.port.name: value}, stream)[0]
        prepared = only.prepare(value)
        run = self._run if type(prepared) is np.ndarray else self._run_by_size
        return run({only.port.name: prepared})[0]

    def run(self, feeds: Mapping[str, Any], stream: int | None = None) -> dict[str, Any]:
        """Runs on inputs by name. A cloud input also takes a list of clouds of any sizes, and a
        category takes a name or an index for each cloud.

        Inputs in GPU memory are read where they are, on the CUDA stream with the handle `stream`,
        and give outputs in GPU memory.
        """
        if not isinstance(feeds, Mapping) or not {*self._required} <= feeds.keys() <= {
            *self._inputs
        }:
            raise Error(f"run() takes a dict of exactly these inputs: {', '.join(self._inputs)}.")
        if any(map(_is_on_device, feeds.values())):
            outputs = self._run_on_device(self._with_defaults(feeds), stream)
        else:
            given = {name: self._inputs[name].prepare(x) for name, x in feeds.items()}
            given = self._with_defaults(given)
            is_ragged = Ragged in map(type, given.values())
            outputs = (self._run_by_size if is_ragged else self._run)(given)
        return {port.name: x for port, x in zip(self.manifest.outputs, outputs, strict=True)}

    def _with_defaults(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Each is put beside the first input: on the host, or as a torch tensor on its GPU."""
        whole = dict(feeds)
        first: Any = next(iter(feeds.values()), [None])
        for port in self.manifest.inputs:
            if port.default is not None and port.name not in feeds:
                if _is_on_device(first) and not hasattr(first, "is_cuda"):
                    raise Error(f"pass {port.name} too, in GPU memory like the other inputs.")
                value = encoded_categories(port, [port.default] * len(first))
                if _is_on_device(first):
                    value = sys.modules["torch"].as_tensor(value, device=first.device)
                whole[port.name] = value
        return whole

    def _run(self, feeds: dict[str, Any]) -> list[np.ndarray]:
        try:
            return self.runner.run(feeds)
        except Exception:
            with explained("the engine cannot run on this input"):
                raise

    def _run_by_size(self, feeds: dict[str, Any]) -> list[np.ndarray]:
        """Clouds that may not be padded: those of one size run together."""
        if len({len(x) for x in feeds.values()}) > 1:
            raise Error("the inputs have batches of different sizes. Give each cloud its own.")
        groups = defaultdict(list)
        for row, item in enumerate(zip(*feeds.values(), strict=True)):
            groups[tuple(x.shape for x in item)].append(row)
        results = [
            self._run({name: np.stack([x[row] for row in rows]) for name, x in feeds.items()})
            for rows in groups.values()
        ]
        order = np.argsort(np.concatenate([*groups.values()]))
        outputs = []
        for port, parts in zip(self.manifest.outputs, zip(*results, strict=True), strict=True):
            sizes = zip(parts, groups.values(), strict=True)
            if any(x.shape != (len(rows), *parts[0].shape[1:]) for x, rows in sizes):
                raise Error(
                    f"this model takes no padding, and the shape of {port.name} differs between "
                    "these clouds. Run them one at a time."
                )
            outputs.append(np.concatenate(parts)[order])
        return outputs

    def _run_on_device(self, feeds: Mapping[str, Any], stream: int | None) -> list[Any]:
        with explained("the engine cannot run on this input"):
            return self.runner.run_on_device(feeds, stream)


def _is_on_device(value: Any) -> bool:
    return getattr(value, "is_cuda", False) or hasattr(value, "__cuda_array_interface__")
