"""Files as other programs save them."""

import json

import numpy as np
import pytest
import trimesh

from edge3d import Error, read_points
from edge3d.io import read_geometry, without_missing_returns

FOLDERS = ["binvox", "derived", "las", "lidar", "obj", "off", "pcd", "ply", "ros", "stl", "text"]


def files_in(shared, folder):
    expected = json.loads((shared / "formats/expected.json").read_text())
    found = {
        shared / "formats" / name: x
        for name, x in expected.items()
        if name.startswith(f"{folder}/")
    }
    assert found
    return found.items()


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_file_gives_its_expected_values(shared, folder):
    for path, expected in files_in(shared, folder):
        tolerance = 1e-6 * max(1, np.linalg.norm(np.subtract(expected["max"], expected["min"])))
        points = read_points(path)
        assert points.dtype == np.float64
        if expected.get("triangles"):
            mesh = read_geometry(path)
            assert len(mesh.triangles) == expected["triangles"], path
            assert trimesh.Trimesh(mesh.vertices, mesh.triangles).area == pytest.approx(
                expected["area"], rel=1e-3
            ), path
            assert (points.min(0) > np.array(expected["min"]) - tolerance).all(), path
            points = mesh.vertices
        else:
            assert len(points) == expected["finite"], path
            np.testing.assert_allclose(
                points.mean(0), expected["mean"], 0, tolerance, err_msg=str(path)
            )
        corners = [points.min(0), points.max(0)]
        np.testing.assert_allclose(
            corners, [expected["min"], expected["max"]], 0, tolerance, err_msg=str(path)
        )


@pytest.mark.parametrize("folder", [x for x in FOLDERS if x not in ("obj", "text", "derived")])
def test_a_file_cut_short_is_refused(shared, folder, tmp_path):
    for path, _ in files_in(shared, folder):
        cut = tmp_path / path.name
        for size in (0, 5, path.stat().st_size // 5 | 1):
            cut.write_bytes(path.read_bytes()[:size])
            with pytest.raises(Error, match=path.name):
                read_points(cut)


def test_missing_returns_are_dropped_but_a_real_origin_is_not(shared):
    sweep = read_points(shared / "formats/ros/ouster_ros1.mcap")
    assert len(without_missing_returns(sweep)) == sweep.any(1).sum() < 0.4 * len(sweep)
    assert len(without_missing_returns(np.array([[0, 0, 0], [1, 0, 0]]))) == 2


def test_sydney_files_come_out_z_up_like_the_pack(shared):
    pack = np.load(shared / "data/sydney.npz")
    row = pack["ids"].tolist().index("car.8.6994")
    expected = pack["points"][slice(*pack["offsets"][row : row + 2])] / 1000
    for suffix in (".bin", ".csv"):
        points = read_points(
            shared / f"data/samples/sydney-urban-objects-dataset/objects/car.8.6994{suffix}"
        )
        np.testing.assert_allclose(
            points - (points.min(0) + points.max(0)) / 2, expected, atol=1e-3
        )


def test_a_bags_folder_and_its_topics(shared):
    bag = shared / "formats/derived/ros2_sqlite"
    np.testing.assert_array_equal(read_points(bag), read_points(bag / "ros2_sqlite.db3"))
    with pytest.raises(Error, match="has clouds on /"):
        read_points(bag, topic="/nothing")
