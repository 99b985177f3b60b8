import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

import edge3d
from edge3d import pretrained
from edge3d.checking.inputs import chair
from edge3d.cli import app
from edge3d_train.checkpoint import Checkpoint
from support import networks
from support.datasets import write_class_folders

SHIPPED = "voxnet-binary-modelnet10"


def test_from_a_folder_of_classes_to_a_scored_engine(cli, tmp_path):
    write_class_folders(tmp_path / "data")
    cli("train voxnet-binary-modelnet10 --data data -o run --epochs 4 --set batch_size=8 --json")
    assert cli("export run -o model.onnx --json")["file_bytes"] < 150_000
    assert "1-bit" in cli("build model.onnx --int1")
    assert cli("eval engine.plan --data data --json")["accuracy"] == 1
    assert cli("eval engine.plan --data data --corrupt strays --json")["accuracy"] == 1
    assert "accuracy 100" in cli("eval engine.plan --data data --confusion matrix.png")
    assert Path("matrix.png").read_bytes().startswith(b"\x89PNG")
    assert cli("run engine.plan data/table/test/0.npy --json")[0]["label"] == "table"
    assert cli("verify engine.plan --json")["passed"]
    assert cli("inspect engine.plan --json")["labels"] == ["chair", "table"]
    assert len(cli("inspect model.onnx --json")["layers"]) == 4
    assert "differs from" in cli(f"verify engine.plan --model {SHIPPED}", fails=True)


def test_a_voting_engine_is_calibrated_and_knows_its_threshold(cli, tmp_path):
    write_class_folders(tmp_path / "data")
    cli(
        "train voxnet-binary-modelnet10 --data data -o run --epochs 4 --set batch_size=4 "
        "--set validation=0.5"
    )
    cli("export run --votes 4")
    cli("build model.onnx --int1 --backend native")
    engine, (model, threshold) = edge3d.Engine("engine.plan"), Checkpoint.load("run").classifier(4)
    assert engine.manifest.settings == {"unknown_below": threshold} and 0.5 < threshold < 1
    (port,) = engine.manifest.inputs
    assert port.absent_rows_safe and port.is_centred
    clouds = networks.objects(100, 300, 200)
    expected = networks.in_float64(model, clouds)
    np.testing.assert_allclose(engine(clouds), expected, rtol=1e-4, atol=1e-4)
    report = cli("eval engine.plan --data data --corrupt heading --json")
    assert report["accuracy"] == 1 and report["calibration_error"] < 0.2
    assert "Unknown, below a probability" in cli("eval engine.plan --data data")
    assert "1, 2 or 4" in cli("export run --votes 3", fails=True)
    assert "from 0 to 1" in cli("export run --unknown-below 90", fails=True)


def test_a_segmenter_trains_scores_and_writes_parts(cli, shared):
    data = shared / "data/samples/shapenetcore_partanno_segmentation_benchmark_v0"
    cli(
        "train fastpointnn-seg-narrow-shapenet -o run --epochs 1 --set model.width=0.03 --set "
        "batch_size=3 --set validation=0.5 --data",
        data,
    )
    cli("export run")
    cli("build model.onnx")
    assert cli("eval engine.plan --json --data", data)["categories"].keys() == {
        "airplane",
        "chair",
        "mug",
    }
    np.save("chair.npy", cloud := chair(3000, np.random.default_rng(0)))
    (result,) = cli("run engine.plan chair.npy -o parts --json")
    assert sum(result["parts"].values()) == 3000
    np.testing.assert_array_equal(edge3d.read_points("parts/chair.parts.ply"), cloud)
    (result,) = cli("run engine.plan chair.npy -o mugs --category mug --json")
    assert result["parts"].keys() <= {"mug 1", "mug 2"}


def test_demo_and_doctor(cli):
    demo = cli("demo")
    assert demo.split("chair.xyz")[2].split()[0] == "chair"
    assert demo.split("street.npy")[2].count("Car") >= 6
    assert "float fp32" in demo and not list(Path().iterdir())
    assert cli("doctor --json")["obstacles"]["onnxruntime back end"] is None
    assert "back end" in cli("doctor")


def test_bad_files_get_one_message_and_leave_the_output_whole(cli):
    cli(f"build {SHIPPED} --int1 -o good.plan")
    model, plan = pretrained.path_of(SHIPPED).read_bytes(), Path("good.plan").read_bytes()
    Path("out").write_text("earlier")
    noise = np.random.default_rng(0).bytes(999)
    for content in (b"", b"hello", noise, model[:5000], plan[:5000], plan[:-10]):
        for name in ("bad", "bad.ply", "bad.npz"):
            Path(name).write_bytes(content)
        for command in (
            "build bad -o out",
            "export bad -o out",
            "inspect bad",
            "profile bad",
            "verify bad",
            "run bad x.ply",
            "run good.plan bad.ply",
            "eval good.plan --data bad.npz",
        ):
            assert "bad" in cli(command, fails=True)
    assert Path("out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("build nothing.onnx", SHIPPED),
        ("build model.onnx -o model.onnx", "would overwrite"),
        ("build model.onnx -o .", "not a regular file"),
        ("build model.onnx --opt-shapes cloud:1x5x3", "does not fit"),
        ("build model.onnx --max-shapes 1x5x3", "points:1x1024x3"),
        ("build model.onnx --threads 0", "positive whole number"),
        ("train nothing --data . -o run", "voxnet-modelnet10"),
        ("frobnicate", "edge3d --help"),
    ],
)
def test_mistakes_name_the_remedy(cli, command, message):
    shutil.copy(pretrained.path_of(SHIPPED), "model.onnx")
    assert message in cli(command, fails=True)


def test_a_back_end_asked_for_by_name_never_falls_back(cli):
    if edge3d.backends.named("tensorrt").obstacle() is None:
        pytest.skip("TensorRT works here")
    assert "tensorrt back end cannot run here" in cli(
        f"build {SHIPPED} --backend tensorrt", fails=True
    )
    assert not Path("engine.plan").exists()


def test_names_from_a_model_stay_text(cli):
    model = onnx.load(pretrained.path_of(SHIPPED))
    next(node for node in model.graph.node if node.name == "conv1").name = "[red]a\x1b[2Jb"
    onnx.save(model, "model.onnx")
    assert r"[red]a\x1b[2Jb" in cli("inspect model.onnx")


def test_a_full_disk_leaves_the_earlier_engine(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    (tmp_path / "engine.plan").write_text("earlier")
    command = [
        sys.executable,
        "-B",
        "-m",
        "edge3d",
        "build",
        SHIPPED,
        "--int1",
        "--backend=onnxruntime",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, preexec_fn=limit_file_size, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr[:32]) == (1, "edge3d: cannot write engine.plan")
    assert [path.name for path in tmp_path.iterdir()] == ["engine.plan"] and (
        tmp_path / "engine.plan"
    ).read_text() == "earlier"


def test_labels_that_the_terminal_cannot_show_are_escaped(tmp_path):
    model = onnx.load(pretrained.path_of(SHIPPED))
    next(x for x in model.metadata_props if x.key == "edge3d.labels").value = '["caf\\u00e9"]'
    onnx.save(model, tmp_path / "model.onnx")
    command = [sys.executable, "-m", "edge3d", "inspect", tmp_path / "model.onnx"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"caf\xe9" in shown


def test_help_and_completion_load_nothing_heavy():
    program = (
        "import sys; sys.modules.update(numpy=None, onnx=None, torch=None)\n"
        "from edge3d.cli import main; main()"
    )
    command = [sys.executable, "-c", program]
    assert b"Making an engine" in subprocess.check_output([*command, "--help"])
    asking = {
        "_EDGE3D_COMPLETE": "complete_bash",
        "COMP_WORDS": "edge3d build --ex",
        "COMP_CWORD": "2",
    }
    assert subprocess.check_output(command, env=os.environ | asking).split() == [b"--explain"]


RELEASED_OPTIONS = {
    "doctor": "--json",
    "train": "--data --fold --json -o --output --epochs --seed --set --teacher "
    "--start-from --threads",
    "export": "--json -o --output --weights --shapes",
    "build": "--threads --json -o --output --int1 --fp16 --backend --min-shapes "
    "--opt-shapes --max-shapes",
    "profile": "--model --shapes --threads --json --batch --input --seconds --report "
    "--max-latency --max-memory",
    "run": "--threads --json --top -o --output --layout --topic",
    "eval": "--data --fold --threads --json --confusion",
    "verify": "--model --shapes --threads --json",
    "inspect": "--json",
}


@pytest.mark.parametrize("name", RELEASED_OPTIONS)
def test_every_released_option_is_still_taken(name):
    command = typer.main.get_command(app).commands[name]
    assert set(RELEASED_OPTIONS[name].split()) <= {x for p in command.params for x in p.opts}
