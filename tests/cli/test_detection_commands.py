import re

import numpy as np
import pytest

from edge3d import pretrained
from edge3d.checking.street import street
from edge3d.cli import main

NAME = "bevnet-binary-kitti"


def test_the_shipped_detector_scores_what_its_card_says_and_draws_a_sweep(cli, shared, tmp_path):
    cli(f"build {NAME} --int1")
    assert (tmp_path / "engine.plan").stat().st_size < 1e6
    results = cli("eval engine.plan --json --data", shared / "data/kitti")["average_precision"]
    (cars,) = (x for x in results if (x["label"], x["difficulty"]) == ("Car", "moderate"))
    card = pretrained.path_of(NAME).with_suffix(".md").read_text()
    claimed = [float(x) for x in re.findall(r"\*\*([\d.]+)\*\*", card)]
    assert [100 * cars["in_3d"], 100 * cars["bev"]] == pytest.approx(claimed, abs=0.5)

    sweep = shared / "formats/lidar/kitti_000000.bin"
    (result,) = cli("run engine.plan --json --picture scene.png", sweep)
    (labelled,) = (
        x for x in result["boxes"] if np.allclose(x["centre"], [8.7, -1.9, -0.7], atol=0.3)
    )
    assert labelled["label"] == "Pedestrian" and not result["is_full"]
    assert (tmp_path / "scene.png").stat().st_size > 10_000
    assert "Pedestrian" in cli("run engine.plan", sweep)
    assert "one sweep" in cli("run engine.plan --picture scene.png", sweep, sweep, fails=True)


def test_range_height_and_capacity_are_the_users(cli, capsys):
    points, cars = street(60_000, np.random.default_rng(0), ground_level=-4.0)
    np.save("high.npy", points)
    np.save("low.npy", street(9000, np.random.default_rng(0))[0])
    cli(f"export {NAME} --range 0:20,-9:9 --sensor-height 4 --capacity 2")
    cli("build model.onnx --int1")

    (result,) = cli("run engine.plan high.npy --json")
    centres = np.array([x["centre"] for x in result["boxes"]])
    assert len(centres) == 2 and (centres[:, 0] > -2).all() and result["is_full"]
    assert (np.linalg.norm(centres[:, None] - cars[:, :3], axis=2).min(1) < 0.6).all()
    main(["run", "engine.plan", "high.npy"])
    assert "--capacity" in capsys.readouterr().err
    assert "--sensor-height 1.7" in cli("run engine.plan low.npy", fails=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"export {NAME} --range 70000", "Give metres"),
        (f"export {NAME} --range 70:0,-40:40", "0:70,-40:40"),
        (f"export {NAME} --sensor-height 1730", "in metres"),
        (f"export {NAME} --capacity 5000", "at most"),
        ("export voxnet-binary-sydney --range 30", "for a detector"),
    ],
)
def test_wrong_coverage_is_refused(cli, command, message):
    assert message in cli(command, fails=True)
