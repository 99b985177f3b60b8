"""The engines that one profile times: the user's, and the float network that they replace."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge3d import backends
from edge3d.backends.base import Feeds, ShapeRange, Shapes
from edge3d.checking.inputs import feeds_for
from edge3d.compiler.build import make_plan
from edge3d.compiler.lowering import lower_as_written
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.target import Precision, Target
from edge3d.errors import Error, explained
from edge3d.files import read_bytes
from edge3d.manifest import Port
from edge3d.runtime.engine import Engine
from edge3d.tasks.feeding import as_batch

_ITEMS_IN_ROTATION = 32


@dataclass(frozen=True)
class Contender:
    name: str
    plan: bytes
    engine: Engine
    inputs: Sequence[Feeds]  # Taken in rotation, so no branch predictor can learn one by heart.

    @classmethod
    def open(
        cls,
        path: str,
        name: str,
        threads: int,
        read_cloud: Callable[[Sequence[Port]], np.ndarray] | None,
        batch: int,
        shapes: Shapes | None,
    ) -> "Contender":
        """To be timed on the cloud that is read for its inputs, or else on made-up inputs."""
        engine = Engine(path, threads)
        if batch > 1 and engine.largest_batch(batch) < batch:
            raise Error(f"the engine takes no batch of {batch}. Lower --batch, or rebuild it.")
        inputs: list[Feeds]
        if read_cloud is None:
            rng, count = np.random.default_rng(0), max(_ITEMS_IN_ROTATION // batch, 1)
            inputs = [feeds_for(engine, rng, batch, shapes) for _ in range(count)]
        else:
            inputs = [
                as_batch(engine.manifest.inputs, [read_cloud(engine.manifest.inputs)] * batch)
            ]
        return cls(name, read_bytes(path), engine, inputs)

    @property
    def batch(self) -> int:
        """One where the first axis is fixed: it may then be anything, such as a cloud's points."""
        port = self.engine.manifest.inputs[0]
        return len(self.inputs[0][port.name]) if port.has_free_batch else 1

    @property
    def shapes(self) -> Shapes:
        return {name: x.shape for name, x in self.inputs[0].items()}

    def shapes_at(self, batch: int) -> Shapes:
        if batch == self.batch:
            return self.shapes
        return {name: (batch, *shape[1:]) for name, shape in self.shapes.items()}

    def takes_batch(self, batch: int) -> bool:
        shapes, nearest = self.shapes_at(batch), self.engine.runner.nearest_shape
        return batch == self.batch or all(
            port.has_free_batch and nearest(port.name, shapes[port.name])[0] == batch
            for port in self.engine.manifest.inputs
        )

    def caller(self) -> Callable[[], object]:
        engine = self.engine
        if len(self.inputs[0]) > 1:
            feeds = itertools.cycle(self.inputs)
            return lambda: engine.run(next(feeds))
        arrays = itertools.cycle([x for feeds in self.inputs for x in feeds.values()])
        return lambda: engine(next(arrays))


def float_baselines(
    model: ModelFile, own: Contender, other_batches: Sequence[int], threads: int
) -> list[Contender]:
    """On the same inputs as `own`, and its back end if that runs float networks: fp32, and on a
    GPU fp16 too."""
    name = own.engine.manifest.backend
    backend = backends.choose("onnxruntime" if name == "native" else name)
    batches = [own.batch, *filter(own.takes_batch, other_batches)]
    shapes = ShapeRange(own.shapes_at(min(batches)), own.shapes, own.shapes_at(max(batches)))

    def baseline(name: str, fp16: bool) -> Contender:
        with explained(f"cannot build a baseline from {model.path}"):
            lowered = lower_as_written(model.proto, Target(backend.name, Precision.of(fp16=fp16)))
            plan = make_plan(lowered, model, Path(), shapes)
        return Contender(f"float {name}", plan, Engine.from_plan(plan, threads), own.inputs)

    precisions = {"fp32": False} | ({"fp16": True} if own.engine.runner.device_name else {})
    return [baseline(name, fp16) for name, fp16 in precisions.items()]
