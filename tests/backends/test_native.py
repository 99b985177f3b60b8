"""The native back end: its stand-ins for standard operators, its plan and its threads."""

import binascii
import functools
import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import edge3d
from edge3d import Engine, Error, backends, pretrained
from edge3d.graph.nodes import attributes, constant
from edge3d.ops import native
from support import devices, graphs, networks

RNG = np.random.default_rng(0)
ON_CPUS = [x for x in devices.KERNELS if x.endswith(":large") and "cuda" not in x]

CONSTANTS = {
    "zero": np.float32(0),
    "row": RNG.standard_normal(6),
    "wide": RNG.standard_normal((6, 37)),
    "shift": RNG.standard_normal(37),
    "turned": RNG.standard_normal((5, 30)),
    "five": RNG.standard_normal(5),
    "square": RNG.standard_normal((6, 32)),
    **{f"at{i}": [i] for i in (0, 1, 2, 3, 99)},
    "minus": [-1],
    "back": [-4],
    "flat": [-1, 30],
    "rows": [-1, 6],
    "items": [-1, 5, 6],
}

# Each takes x [B, 5, 6].
GRAPHS = {
    "arithmetic": (
        "float[B,5,6]",
        "a = Mul (x, row) b = Sub (zero, a) c = Div (b, row) y = Add (c, a)",
    ),
    "choices": (
        "float[B,5,6]",
        "q = Relu (x) r = Div (x, q) s = Div (q, q) a = IsInf (r) b = IsNaN (s)"
        " c = Greater (x, row) d = Or (a, c) e = And (d, b) y = Where (e, row, x)",
    ),
    "slices": (
        "float[B,6,2]",
        "a = Slice (x, back, at99, at1, at3) y = Transpose <perm = [0, 2, 1]> (a)",
    ),
    "joins": ("float[B,5,13]", "a = Slice (x, at2, at3, at2) y = Concat <axis = -1> (x, a, x)"),
    "views": ("float[B,5,6]", "a = Reshape (x, rows) b = Relu (a) y = Reshape (b, items)"),
    "sums": ("float[B,6]", "y = ReduceSum <keepdims = 0> (x, at1)"),
    "rows": (
        "float[B,6,6]",
        "a = ArgMax <axis = 1, keepdims = 0> (x) b = Unsqueeze (a, at2)"
        " y = GatherND <batch_dims = 1> (x, b)",
    ),
    "layers": ("float[B,5,37]", "a = MatMul (x, wide) b = Add (shift, a) y = Relu (b)"),
    "gemm": ("float[B,5]", "a = Reshape (x, flat) y = Gemm <transB = 1> (a, turned, five)"),
    "products": (
        "float[B,5,32]",
        "a = ReduceSum (x, at1) b = Transpose <perm = [0, 2, 1]> (a) c = Mul (b, square)"
        " y = MatMul (x, c)",
    ),
}


def model_of(output, body):
    used = {name: x for name, x in CONSTANTS.items() if name in body}
    return graphs.from_text(f"g (float[B,5,6] x) => ({output} y) {{ {body} }}", **used)


@functools.cache
def lowered(name):
    proto = model_of(*GRAPHS[name])
    return proto, graphs.lower(proto, backend="native").model.graph


def sample(batch):
    x = RNG.standard_normal((batch, 5, 6), np.float32)
    x[:, 2] = x[:, 1]  # Dense computes only the first of equal rows.
    return x


@pytest.mark.parametrize("name", GRAPHS)
def test_standard_operators_keep_their_meaning(name):
    proto = model_of(*GRAPHS[name])
    engine = graphs.engine_of(proto, "native")
    for x in map(sample, (1, 11, 2)):
        (expected,) = graphs.run_stock(proto, x)
        np.testing.assert_allclose(engine(x), expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("device", ON_CPUS)
def test_its_kernels_on_every_cpu(device):
    x = sample(7)
    for proto, graph in map(lowered, GRAPHS):
        values = {graph.inputs[0]: x}
        with devices.running_on(device):
            for node in graph:
                inputs = [values[v] if v in values else constant(v) for v in node.inputs]
                kernel = native.kernel(node.op_type, attributes(node))
                values |= zip(node.outputs, kernel.run_numpy(*inputs), strict=True)
        (expected,) = graphs.run_stock(proto, x)
        np.testing.assert_allclose(values[graph.outputs[0]], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("output", "body", "reason"),
    [
        ("float[B,5,6]", "y = Celu (x)", "does not run Celu"),
        ("bool[B,5,6]", "y = Greater (x, row)", "output of truth values"),
        ("int64[B,5,6]", "y = Cast <to = 7> (x)", "does not take or give these types"),
        ("float[5,B,6]", "y = Transpose <perm = [1, 0, 2]> (x)", "across the batch"),
        ("float[C,5,6]", "y = Concat <axis = 0> (x, x)", "across the batch"),
        ("float[1,5,6]", "y = ReduceSum (x, at0)", "not the first"),
        ("int64[B,5,1]", "y = ArgMax <axis = 2, select_last_index = 1> (x)", "the last of"),
        ("float[B,5,2]", "y = Slice (x, at3, at1, at2, minus)", "step forwards"),
    ],
)
def test_what_it_cannot_run_is_refused_with_the_reason(output, body, reason):
    with pytest.raises(Error, match=reason):
        graphs.plan_of(model_of(output, body), "native")


def test_auto_takes_it_for_a_1_bit_graph_that_it_can_run(tmp_path, monkeypatch):
    for name in backends.GPU_NAMES:
        monkeypatch.setattr(backends.named(name), "obstacle_to_auto", lambda: "not here")
    model, plan = networks.exported("voxnet-binary"), tmp_path / "engine.plan"
    assert edge3d.build(model, plan, int1=True).backend == "native"
    assert backends.choose("auto").name == "onnxruntime"

    proto = onnx.load(model)
    scores = proto.graph.output[0].name
    next(x for x in proto.graph.node if scores in x.output).output[0] = "raw"
    proto.graph.node.append(onnx.helper.make_node("Softsign", ["raw"], [scores]))
    onnx.save(proto, tmp_path / "softened.onnx")
    report = edge3d.build(tmp_path / "softened.onnx", plan, int1=True)
    assert report.backend == "onnxruntime" and "Softsign" in report.passed_over["native"]


@pytest.fixture(scope="module")
def plan():
    proto = onnx.load(pretrained.path_of("voxnet-binary-modelnet10"))
    return graphs.plan_of(proto, "native", int1=True)


def test_it_loads_neither_onnx_runtime_nor_openssl(plan, tmp_path):
    (tmp_path / "engine.plan").write_bytes(plan)
    program = (
        "import sys; sys.modules.update(onnxruntime=None, onnx=None, onnx_ir=None, hashlib=None)\n"
        "import edge3d; print(edge3d.Engine('engine.plan')([[[0., 0, 0], [1, 1, 1]]]).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"(1, 10)\n"


def test_a_later_version_and_a_cut_program_are_refused(plan, tmp_path):
    def opened(body):
        (tmp_path / "engine.plan").write_bytes(body + binascii.crc32(body).to_bytes(4, "little"))
        return Engine(tmp_path / "engine.plan")

    assert opened(plan[:-4]).manifest.backend == "native"
    with pytest.raises(Error, match="newer edge3d"):
        opened(plan[:-4].replace(b"native\n\x01", b"native\n\x02"))
    end = plan.rfind(b"edge3d-engine:")
    for cut in (20, 5000, end - 300, end - 4):
        with pytest.raises(Error):
            opened(plan[:cut] + plan[end:-4])


def test_a_plan_of_the_first_version_gives_the_scores_that_it_gave():
    formats = Path(__file__).parents[1] / "formats"
    expected = np.load(formats / "v3/expected.npz")
    scores = Engine(formats / "native-v1/lightnet-binary.plan")(expected["points"])
    np.testing.assert_allclose(scores, expected["lightnet-binary"], atol=2e-3)


def test_each_step_is_timed(plan):
    times = Engine.from_plan(plan).runner.layer_times({"points": networks.objects(500)})
    assert [x.kind for x in times].count("PackedConv") == 2
    assert all(x.seconds > 0 for x in times)


def thread_count():
    return len([*Path("/proc/self/task").iterdir()])


def test_its_threads_end_with_it_and_a_fork_needs_none(plan):
    x, before = networks.objects(*[400] * 64), thread_count()
    engine = Engine.from_plan(plan, threads=3)
    expected = Engine.from_plan(plan)(x)
    np.testing.assert_array_equal(engine(x), expected)
    assert thread_count() == before + 2

    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(engine(x), expected)
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0

    engine = None
    deadline = time.monotonic() + 30
    while thread_count() > before:
        assert time.monotonic() < deadline
        time.sleep(0.01)
