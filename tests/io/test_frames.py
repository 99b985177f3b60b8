"""Bags and folders, a frame at a time."""

import h5py
import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from edge3d import Error, read_frames, read_points
from support import bags

CLOUDS = np.random.default_rng(0).normal(size=(12, 20, 3)).astype(np.float32)
KINDS = ["bag", "sqlite3", "mcap"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_gives_each_cloud_with_its_stamp_and_passes_over_empty_ones(tmp_path, kind):
    clouds = [CLOUDS[0, :0], CLOUDS[1] * np.nan, CLOUDS[2], CLOUDS[3]]
    path = bags.write(tmp_path, kind, map(bags.records, clouds))
    frames = read_frames(path)
    assert frames.count == 4
    for frame, index in zip(frames, (2, 3), strict=True):
        np.testing.assert_array_equal(frame.points, CLOUDS[index])
        assert (frame.index, frame.frame_id) == (index, "lidar")
        assert frame.stamp_ns == bags.START_NS + index * bags.PERIOD_NS
        assert frame.stamp == pytest.approx(1_700_000_000.123457 + index / 10, abs=1e-6)
    np.testing.assert_array_equal(read_points(path), CLOUDS[2])
    with pytest.raises(Error, match=r"has no ring\. It has x, y, z"):
        next(read_frames(path, fields=["ring"], on_damage=print))


def test_a_damaged_message_loses_no_other(tmp_path):
    rows = [*map(bags.records, CLOUDS[:3])]
    path = bags.write(tmp_path, "mcap", [rows[0], bags.cloud_message(rows[1])[:-30], rows[2]])
    frames = read_frames(path)
    assert next(frames).index == 0
    with pytest.raises(Error, match=r"message 1 of .* is damaged"):
        next(frames)
    errors = []
    assert [frame.index for frame in read_frames(path, on_damage=errors.append)] == [0, 2]
    assert len(errors) == 1


def test_a_recording_that_was_cut_off_gives_what_it_has(tmp_path):
    path = bags.write(tmp_path, "mcap", [bags.records(np.ones((100_000, 3)) * i) for i in range(4)])
    (file,) = path.glob("*.mcap")
    file.write_bytes(file.read_bytes()[:3_000_000])
    for _ in ("with its metadata", "and without"):
        errors = []
        assert [x.points[0, 0] for x in read_frames(path, on_damage=errors.append)] == [0, 1]
        assert "from message 2 on" in str(*errors)
        (path / "metadata.yaml").unlink(missing_ok=True)


def test_any_order_type_padding_and_byte_order_of_fields(tmp_path):
    layout = {"ring": (">u2", 0), "z": (">f8", 3), "intensity": ("u1", 11), "y": (">i2", 14)}
    rows = np.zeros(20, np.dtype(layout | {"t": (">u4", 16), "x": (">f4", 21)}))
    steps = np.arange(20)
    for index, name in enumerate(("x", "y", "z", "ring", "intensity", "t")):
        rows[name] = steps + index
    points = read_points(bags.write(tmp_path, "bag", [rows]), fields=["time", "intensity", "ring"])
    expected = [steps, steps + 1, steps + 2, steps * 1e-9, (steps + 4) / 255, steps + 3]
    np.testing.assert_allclose(points.T, expected)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_livox(tmp_path, kind):
    is_ros1, package = kind == "bag", "livox_ros_driver2/msg/"
    types = bags.types_of(is_ros1)
    for name, members in {
        "CustomPoint": "uint32 offset_time,float32 x,float32 y,float32 z,uint8 reflectivity,"
        "uint8 tag,uint8 line",
        "CustomMsg": "std_msgs/Header header,uint64 timebase,uint32 point_num,uint8 lidar_id,"
        "uint8[3] rsvd,CustomPoint[] points",
    }.items():
        types.register(get_types_from_msg(members.replace(",", "\n"), package + name))
    point, frame = (types.types[package + name] for name in ("CustomPoint", "CustomMsg"))
    rows = [point(1000 * i, *xyz, 51, 0, i % 6) for i, xyz in enumerate(CLOUDS[0])]
    messages = [
        bags.serialized(frame(bags.header(0, is_ros1), 1, len(x), 0, np.zeros(3, "u1"), x), is_ros1)
        for x in ([], rows)
    ]
    path = bags.write(tmp_path, kind, messages, package + "CustomMsg")
    (found,) = read_frames(path, fields=["intensity", "ring", "time"])
    steps = np.arange(20)
    np.testing.assert_allclose(found.points, np.c_[CLOUDS[0], [0.2] * 20, steps % 6, steps * 1e-6])
    assert (found.stamp_ns, found.frame_id) == (bags.START_NS, "lidar")


@pytest.mark.parametrize(
    ("name", "stamp_ns"),
    [
        (lambda i: f"scan_{i}", None),
        (lambda i: str(1700000000 + i / 8), 1_700_000_001_375_000_000),
        (lambda i: f"n015__LIDAR_TOP__{1532402927647951 + i}.pcd", 1_532_402_927_647_962_000),
    ],
)
def test_a_folder_comes_in_order_with_the_times_in_its_names(tmp_path, name, stamp_ns):
    for index, cloud in enumerate(CLOUDS):
        np.save(tmp_path / f"{name(index)}.npy", cloud)
    (tmp_path / "poses.txt").write_text("1 0 0 0")
    (tmp_path / "._scan_0.npy").write_text("macOS")
    frames = list(read_frames(tmp_path))
    np.testing.assert_array_equal([frame.points for frame in frames], CLOUDS)
    assert frames[-1].stamp_ns == stamp_ns


def test_kittis_times_lie_beside_the_folder(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/0000000001.npy", CLOUDS[0])
    (tmp_path / "timestamps.txt").write_text(
        "1970-01-01 00:00:01.0\n1970-01-02 00:00:00.000000005\n"
    )
    assert next(read_frames(tmp_path / "data")).stamp_ns == 86400 * 10**9 + 5


def test_hdf5_objects_come_out_z_up(tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.update(data=CLOUDS, normal=-CLOUDS, label=np.zeros((12, 1), np.uint8))
    frames = list(read_frames(tmp_path / "set.h5", fields=["normal_z"]))
    x, y, z = CLOUDS[11].T
    np.testing.assert_array_equal(frames[11].points.T, [x, -z, y, -y])
    with pytest.raises(Error, match="holds 12 clouds"):
        read_points(tmp_path / "set.h5")
