"""`run` on bags and folders."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from edge3d import read_points
from edge3d.cli import main
from support import bags, graphs, stated_models

CLOUDS = np.random.default_rng(0).random((3, 40, 4)).astype(np.float32)
ROWS = [bags.records(cloud, ("x", "y", "z", "intensity")) for cloud in CLOUDS]


@pytest.fixture(autouse=True)
def plan(tmp_path):
    stated_models.saved_segmenter(tmp_path / "engine.plan")


def test_a_line_for_each_frame_with_the_fields_that_the_engine_names(cli, tmp_path):
    bags.write(tmp_path, "mcap", ROWS)
    assert len(cli("run engine.plan drive").splitlines()) == 3 and not [*tmp_path.glob("*.ply")]
    lines = cli("run engine.plan drive --category mug -o parts").splitlines()
    for index, (line, cloud) in enumerate(zip(map(json.loads, lines), CLOUDS, strict=True)):
        assert line["stamp_ns"] == bags.START_NS + index * bags.PERIOD_NS
        assert (line["frame"], line["frame_id"]) == (index, "lidar")
        labels = read_points(line["output"], fields=["label"])[:, 3]
        np.testing.assert_array_equal(labels, stated_models.point_scores(cloud, 1).argmax(1))
    assert "one of: chair, mug, lamp" in cli("run engine.plan drive --category sofa", fails=True)


def test_a_damaged_frame_is_reported_and_the_others_are_run(cli, tmp_path, capsys):
    bags.write(tmp_path, "bag", [ROWS[0], b"\0" * 9, ROWS[1][:0], ROWS[2]])
    assert main(["run", "engine.plan", "drive.bag"]) == 1
    out, err = capsys.readouterr()
    assert [json.loads(line)["frame"] for line in out.splitlines()] == [0, 3]
    assert "message 1 of drive.bag is damaged" in err


def test_the_lines_reach_a_pipe_while_a_terminal_shows_the_progress(tmp_path):
    bags.write(tmp_path, "bag", ROWS)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "edge3d", "run", "engine.plan", "drive.bag"]
    environment = os.environ | {"TERM": "xterm"}
    lines = subprocess.check_output(command, cwd=tmp_path, stderr=terminal, env=environment)
    assert len(lines.splitlines()) == 3 and b"Running drive.bag" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)


def test_an_engine_of_no_task_writes_its_outputs(cli, tmp_path):
    text = "net (float[b, n, 3] points) => (float[b, n, 3] file) { file = MatMul(points, twice) }"
    graphs.saved_plan(graphs.from_text(text, twice=2 * np.eye(3)), tmp_path)
    np.save("scan.npy", CLOUDS[0])
    assert "[1, 40, 3]" in cli("run engine.plan scan.npy")
    np.testing.assert_array_equal(np.load("scan.outputs.npz")["file"][0], 2 * CLOUDS[0, :, :3])


def test_ros_says_what_it_lacks(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    assert "setup.bash" in cli("ros engine.plan --topic /points --ros-args -r a:=b", fails=True)
    assert "no option --topics" in cli("ros engine.plan --topics /points", fails=True)
