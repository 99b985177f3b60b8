"""What `build` says about its work, and which back end it ends on."""

import shutil
from pathlib import Path

import onnx
import pytest

from edge3d import backends, pretrained
from edge3d.cli import main
from edge3d.compiler.passes.binary import pack_layers
from support import graphs

SHIPPED = "lightnet-binary-modelnet10"


def test_explain_gives_each_change_and_the_reason_for_a_near_miss(cli):
    text = cli(f"build {SHIPPED} --int1 --explain")
    assert "changed conv1, conv2, fc1: runs from bits to bits" in text
    graph = """g (float[B, N, 3] x) => (float[B, N, 4] y) {
        columns = Transpose <perm = [0, 2, 1]> (x)
        products = MatMul (x, columns)
        [closest] y, i = TopK (products, k)
    }"""
    onnx.save(graphs.from_text(graph, k=[4]), "model.onnx")
    assert "declined closest: its values are not distances" in cli("build model.onnx --explain")
    assert "passes" in cli("build model.onnx --explain --json")
    assert "passes" not in cli("build model.onnx --json")


def test_our_own_fault_is_not_blamed_on_the_model(cli, monkeypatch, capsys):
    monkeypatch.setattr(pack_layers, "binary_layers", lambda model: 1 / 0)
    message = cli(f"build {SHIPPED} --int1", fails=True)
    assert "pack_layers pass failed" in message and "a fault in edge3d" in message
    assert main(["build", SHIPPED, "--int1", "--debug", "steps"]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err
    first, *_, last = sorted(Path("steps").iterdir())
    assert first.name == "01-simplify.onnx" and onnx.load(last).graph.node


def test_an_invalid_model_is_called_that(cli):
    onnx.save(graphs.from_text("g (float[2] x) => (float[2] y) { y = Nothing (x) }"), "model.onnx")
    for command in ("build", "inspect"):
        message = cli(f"{command} model.onnx", fails=True)
        assert "ONNX Runtime cannot open model.onnx" in message and "uild" not in message


def test_auto_passes_over_a_back_end_that_cannot_run_the_graph(cli, monkeypatch):
    for name in backends.GPU_NAMES:
        obstacle = None if name == "torch" else "not here"
        monkeypatch.setattr(backends.named(name), "obstacle_to_auto", lambda x=obstacle: x)
    onnx.save(graphs.from_text("g (float[B, 2] x) => (float[B, 2] y) { y = Celu (x) }"), "m.onnx")
    report = cli("build m.onnx --json")
    assert report["backend"] == "onnxruntime"
    assert "does not run Celu" in report["passed_over"]["torch"]
    assert "does not run Celu" in cli("build m.onnx --backend torch", fails=True)


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("build model.onnx -o weights.data", "weights.data"),
        ("build model.onnx -o link", "model.onnx"),
        ("build model.onnx --inputs scans -o scans/a.xyz", "scans/a.xyz"),
        ("profile engine.plan --report model.onnx", "model.onnx"),
        ("profile engine.plan --report weights.data", "weights.data"),
        ("profile engine.plan --report engine.plan", "engine.plan"),
        ("profile engine.plan --input scans/a.xyz --report scans/a.xyz", "scans/a.xyz"),
        ("eval engine.plan --data scans --confusion engine.plan", "engine.plan"),
        ("export run -o run/best.pt", "run/best.pt"),
        ("export run -o run/last.pt", "run/last.pt"),
        ("train lightnet-modelnet10 --data scans -o run --teacher run", "run/best.pt"),
    ],
)
def test_no_command_overwrites_what_it_depends_on(cli, command, victim):
    path = pretrained.path_of(SHIPPED)
    onnx.save(onnx.load(path), "model.onnx", save_as_external_data=True, location="weights.data")
    Path("link").symlink_to("model.onnx")
    for folder in ("scans", "run"):
        Path(folder).mkdir()
    Path("scans/a.xyz").write_text("0 0 1\n1 2 3\n4 5 9\n")
    for name in ("best.pt", "last.pt"):
        shutil.copy(path.with_suffix(".pt"), Path("run", name))
    if "engine.plan" in command:
        cli("build model.onnx --int1")
    before = Path(victim).read_bytes()
    assert "would overwrite" in cli(command, fails=True)
    assert Path(victim).read_bytes() == before


def test_a_stated_task_must_fit_the_outputs(cli):
    model = onnx.load(pretrained.path_of(SHIPPED))
    model.metadata_props.add(key="edge3d.task", value='"detect"')
    onnx.save(model, "model.onnx")
    assert "to detect, a model must give boxes" in cli("build model.onnx", fails=True)
