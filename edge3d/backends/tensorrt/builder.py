"""Builds a lowered graph into a TensorRT plan."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from edge3d.backends.base import ShapeRange
from edge3d.backends.tensorrt.library import MANIFEST_OUTPUT, PLUGIN_NAMESPACE, PLUGIN_VERSION
from edge3d.backends.tensorrt.ranges import shape_ranges
from edge3d.errors import Error
from edge3d.files import cache_folder, read_bytes, write_bytes
from edge3d.graph.nodes import serialize
from edge3d.manifest import Manifest
from edge3d.ops.schema import DOMAIN
from edge3d.terminal import plain, progress_console

_MAX_NAME_BYTES = 4095  # TensorRT drops a longer name, with no more than a log line.


def build_plan(
    trt: Any, logger: Any, model: ir.Model, manifest: Manifest, shapes: ShapeRange
) -> bytes:
    name, ranges = manifest.to_text(), shape_ranges(model.graph, manifest.inputs, shapes)
    if len(name) > _MAX_NAME_BYTES:
        _add_as_output(model, name)
        name = "edge3d"
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)  # It owns the weights until the build is over.
    parse(parser, for_parser(model))
    network.name = name

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    profile = builder.create_optimization_profile()
    for input_name, bounds in ranges.items():
        profile.set_shape(input_name, *bounds)
    config.add_optimization_profile(profile)
    with _timing_cache(config, manifest), _progress(trt, config):
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise Error(
            "TensorRT could not build the network; its log is above. If it ran out of memory, "
            "lower --max-shapes."
        )
    if Manifest.find(bytes(plan), "TensorRT's plan") != manifest:
        raise Error("TensorRT did not keep the labels whole. Export the model with shorter ones.")
    return bytes(plan)


def _add_as_output(model: ir.Model, text: str) -> None:
    """A constant is stored in the plan as it stands, so it too can be read without TensorRT."""
    words = np.frombuffer(text.ljust(-(-len(text) // 4) * 4).encode(), np.int32)
    output = ir.val(MANIFEST_OUTPUT, ir.DataType.INT32, words.shape)
    model.graph.append(ir.node("Constant", [], {"value": ir.tensor(words)}, outputs=[output]))
    model.graph.outputs.append(output)


def for_parser(model: ir.Model) -> bytes:
    # The parser mixes up the attributes of a function that is called twice.
    InlinePass()(model)
    # It finds a plugin by these two attributes, not by the node's domain.
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            node.attributes.add(ir.AttrString("plugin_namespace", PLUGIN_NAMESPACE))
            node.attributes.add(ir.AttrString("plugin_version", PLUGIN_VERSION))
    return serialize(model)


def parse(parser: Any, model: bytes) -> None:
    if not parser.parse(model):
        reasons = [parser.get_error(index).desc() for index in range(parser.num_errors)]
        raise Error(
            f"TensorRT cannot parse the model: {'; '.join(reasons[:2])}. Try another --backend."
        )


@contextmanager
def _timing_cache(config: Any, manifest: Manifest) -> Iterator[None]:
    """Keeps tactics' timings between builds, for each TensorRT version and GPU."""
    key = hashlib.sha256(repr(manifest.versions).encode()).hexdigest()[:16]
    path = cache_folder() / "tensorrt" / f"{key}.timing"
    saved = b""
    with suppress(Error):
        saved = read_bytes(path)
    for contents in (saved, b""):  # TensorRT refuses a cache that is damaged.
        cache = config.create_timing_cache(contents)
        if cache is not None and config.set_timing_cache(cache, False):
            break
    yield
    if (cache := config.get_timing_cache()) is not None and (
        contents := cache.serialize()
    ) is not None:
        with suppress(Error):
            write_bytes(path, bytes(contents))


@contextmanager
def _progress(trt: Any, config: Any) -> Iterator[None]:
    from rich import markup, progress

    bars = progress.Progress(
        console=progress_console(), transient=True, disable=not sys.stderr.isatty()
    )
    phases: dict[str, progress.TaskID] = {}

    class Monitor(trt.IProgressMonitor):
        def phase_start(self, name: str, parent: str | None, steps: int) -> None:
            phases[name] = bars.add_task(markup.escape(plain(name)), total=steps)

        def step_complete(self, name: str, step: int) -> bool:
            if name in phases:
                bars.update(phases[name], completed=step + 1)
            return True  # Anything else cancels the build.

        def phase_finish(self, name: str) -> None:
            if name in phases:
                bars.remove_task(phases.pop(name))

    monitor = Monitor()
    config.progress_monitor = monitor
    with bars:
        yield
