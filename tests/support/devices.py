"""Everywhere that an operator can run. Inside `running_on`, edge3d's own API runs there, so one
test body serves them all."""

import functools
import math
import subprocess
from contextlib import contextmanager
from unittest import mock

import numpy as np
import onnx_ir as ir
import pytest
import torch

from edge3d import Error
from edge3d.backends import cuda
from edge3d.backends.onnxruntime.cpu import stock_session
from edge3d.compiler import model_file
from edge3d.compiler.editor import Editor
from edge3d.graph.functions import functions_for
from edge3d.graph.nodes import serialize
from edge3d.ops import native
from support import native_builds

# On hardware, under sanitizers (where AVX-512 is emulated and CUDA is the host shim), under qemu.
HARDWARE = [*native.supported_isas(), *["cuda"] * (not cuda.driver_obstacle())]
SIMULATED = ["sanitized-avx2", "sanitized-avx512", "sanitized-cuda", "qemu-neon"]
KERNELS = [f"{place}:{variant}" for place in HARDWARE + SIMULATED for variant in ("small", "large")]
EVERYWHERE = [*KERNELS, "function-body"]

_TENSOR_BYTES = len(native.pack_tensors([native.Spec("float32", ())]))


@functools.cache
def _server(kind):
    if kind == "qemu":
        command = ["qemu-aarch64", native_builds.for_arm() / "serve"]
    else:
        command = [native_builds.sanitized() / "serve"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _run_in_server(place, variant, name, attributes, arrays):
    kind, device = place.split("-")
    server = _server(kind)
    request = f"{name} {device} {variant} {len(arrays)} {native.format_attributes(attributes)}\n"
    server.stdin.write(request.encode())
    for array in arrays:
        server.stdin.write(native.pack_tensors([native.Spec(array.dtype.name, array.shape)]))
        server.stdin.write(array.tobytes())
    server.stdin.flush()
    reply = server.stdout.readline().decode().strip()
    if not reply:
        _server.cache_clear()
        pytest.fail(f"{name} crashed on {place}; its report is on stderr")
    if not reply.isdecimal():
        raise Error(reply)
    outputs = []
    for _ in range(int(reply)):
        ((dtype, shape),) = native.unpack_tensors(server.stdout.read(_TENSOR_BYTES))
        data = server.stdout.read(math.prod(shape) * np.dtype(dtype).itemsize)
        outputs.append(np.frombuffer(data, dtype).reshape(shape).copy())
    return outputs


def cuda_launches(name, attributes, *arrays):
    """The number of blocks in each launch that an operator would make on the shim's chip."""
    return _run_in_server("sanitized-launches", "auto", name, attributes, arrays)[0].tolist()


def one_node_model(name, attributes, arrays):
    """With every size but the last left open."""
    inputs = [
        ir.val(
            f"x{i}",
            ir.DataType.from_numpy(x.dtype),
            ["batch", f"rows{i}", *x.shape[2:]] if x.ndim > 1 else x.shape,
        )
        for i, x in enumerate(arrays)
    ]
    graph = ir.Graph(inputs, [], nodes=[], name=name, opset_imports={"": model_file.ONNX_OPSET})
    model = ir.Model(graph, ir_version=model_file.IR_VERSION)
    specs = _KERNEL(name, attributes).infer([native.Spec(x.dtype.name, x.shape) for x in arrays])
    outputs = [
        (ir.DataType.from_numpy(np.dtype(x.dtype)), [None] * len(x.shape)) for x in specs.outputs
    ]
    graph.outputs.extend(Editor(model).node(name, inputs, outputs, domain="edge3d", **attributes))
    return model


def _run_function_body(name, attributes, arrays):
    model = one_node_model(name, attributes, arrays)
    model.functions.update(functions_for(model))
    session = stock_session(serialize(model), 1)
    return session.run(None, {f"x{i}": x for i, x in enumerate(arrays)})


def _run_on_gpu(name, attributes, arrays):
    outputs = _KERNEL(name, attributes).run_torch(*(torch.tensor(x).cuda() for x in arrays))
    return [output.cpu().numpy() for output in outputs]


_KERNEL = native.kernel


class _Elsewhere:
    def __init__(self, run, name, attributes, training=False):
        self._run = functools.partial(run, name, attributes)
        self._node = name, attributes

    @property
    def output_rules(self):
        return _KERNEL(*self._node).output_rules

    def run_numpy(self, *arrays, threads=1):
        return self._run([np.ascontiguousarray(x) for x in arrays])

    def run_torch(self, *tensors):
        outputs = self.run_numpy(*(x.cpu().numpy() for x in tensors))
        return [torch.from_numpy(x).to(tensors[0].device) for x in outputs]


@contextmanager
def running_on(device):
    place, _, variant = device.partition(":")
    with native.forced_variant(variant or "auto"):
        if place in native.supported_isas():
            with native.forced_isa(place):
                yield device
            return
        run = {"cuda": _run_on_gpu, "function-body": _run_function_body}.get(place)
        run = run or functools.partial(_run_in_server, place, variant or "auto")
        with mock.patch.object(native, "kernel", functools.partial(_Elsewhere, run)):
            yield device
