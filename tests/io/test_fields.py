"""One name and one scale for each field, in every format."""

import laspy
import numpy as np
import pye57
import pytest

from edge3d import Error, read_points

RNG = np.random.default_rng(0)
XYZ = RNG.integers(-9000, 9000, (200, 3)) / 1000
BYTES = RNG.integers(0, 256, (200, 4))  # Intensity, red, green and blue.
NAMES = ["intensity", "red", "green", "blue"]
PACKED = (BYTES[:, 1:] @ [1 << 16, 1 << 8, 1]).astype("<u4")
QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # For rows: x goes to y.


def text(header, *columns, delimiter=" "):
    table = np.column_stack([XYZ, *columns])
    return lambda path: np.savetxt(path, table, "%.10g", delimiter, header=header, comments="")


def pcd(encoding, colour_type):
    return (
        f"FIELDS x y z intensity rgb\nSIZE 4 4 4 4 4\nTYPE F F F F {colour_type}\nWIDTH 200\n"
        f"DATA {encoding}"
    )


def binary_pcd(path):
    rows = np.column_stack([XYZ.astype("<f4"), BYTES[:, 0].astype("<f4"), PACKED.view("<f4")])
    path.write_bytes(f"{pcd('binary', 'F')}\n".encode() + rows.tobytes())


def las(path):
    header = laspy.LasHeader(point_format=3)
    header.scales = np.full(3, 0.001)
    file = laspy.LasData(header)
    file.xyz = XYZ
    file.intensity, file.red, file.green, file.blue = BYTES.T * 257
    file.write(path)


def e57(path, poses=((1, 0, 0, 0, 0, 0, 0),)):
    names = ["cartesianX", "cartesianY", "cartesianZ", "intensity"]
    names += ["colorRed", "colorGreen", "colorBlue"]
    with pye57.E57(str(path), mode="w") as file:
        for pose in np.array(poses, float):
            columns = dict(zip(names, [*XYZ.T, BYTES[:, 0] / 255, *BYTES.T[1:]], strict=True))
            file.write_scan_raw(columns, rotation=pose[:4], translation=pose[4:])


PLY = "ply\nformat ascii 1.0\nelement vertex 200\n{}end_header".format(
    "".join(f"property float {x}\n" for x in ("x", "y", "z", "scalar_Intensity"))
    + "".join(f"property uchar {x}\n" for x in NAMES[1:])
)
PTX = "10\n20\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"
WRITERS = {
    "bytes.csv": text("X,Y,Z,Intensity,R,G,B", BYTES, delimiter=","),
    "shares.txt": text("//X Y Z Rf Gf Bf Intensity", BYTES[:, [1, 2, 3, 0]] / 255),
    "leica.pts": text("200", BYTES[:, 0] / 255 * 4095 - 2048, BYTES[:, 1:]),
    "text.ply": text(PLY, BYTES),
    "word.pcd": text(pcd("ascii", "U"), BYTES[:, 0], PACKED + (255 << 24)),
    "float.pcd": text(pcd("ascii", "F"), BYTES[:, 0] / 255, PACKED.view("<f4")),
    "binary.pcd": binary_pcd,
    "cloud.las": las,
    "cloud.e57": e57,
    "scan.ptx": text(PTX, BYTES[:, 0] / 255, BYTES[:, 1:]),
    "records.npy": lambda x: np.save(x, np.rec.fromarrays([*XYZ.T, *BYTES.T], names=[*"xyzirgb"])),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_cloud_reads_the_same_from_every_format(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    np.testing.assert_allclose(read_points(path, fields=NAMES), np.c_[XYZ, BYTES / 255], atol=1e-6)
    with pytest.raises(Error, match=r"has no ring\. It has x, y, z, intensity, red, green, blue"):
        read_points(path, fields=["intensity", "ring"])


def test_a_table_without_names_gives_channels_or_takes_names(tmp_path):
    np.save(path := tmp_path / "cloud.npy", np.c_[XYZ, BYTES])
    np.testing.assert_array_equal(read_points(path, fields=["channel 4"])[:, 3], BYTES[:, 1])
    with pytest.raises(Error, match="--columns x,y,z,intensity"):
        read_points(path, fields=["intensity"])
    named = read_points(path, fields=["blue"], columns=["x", "y", "z", *NAMES])
    np.testing.assert_allclose(named[:, 3], BYTES[:, 3] / 255)


@pytest.mark.parametrize("values", [BYTES[:, 0] - 99.0, np.append(BYTES[1:, 0] / 256, 40)])
def test_an_intensity_of_no_usual_scale_needs_its_maximum(tmp_path, values):
    text("x y z intensity", values)(path := tmp_path / "cloud.txt")
    with pytest.raises(Error, match="--intensity-max"):
        read_points(path, fields=["intensity"])
    found = read_points(path, fields=["intensity"], intensity_max=2)
    np.testing.assert_allclose(found[:, 3], values / 2)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("time", np.float32([-0.1, -0.05, 0])),
        ("t", np.uint32([0, 5e7, 1e8])),
        ("timestamp", 1.7e9 + np.array([0, 0.05, 0.1])),
        ("timestamp", 1.7e18 + np.array([0, 5e7, 1e8])),
        ("timestamp", 1_700_000_000_000_000 + np.array([0, 50_000, 100_000])),
    ],
)
def test_time_is_seconds_after_the_first_point(tmp_path, name, stored):
    np.save(tmp_path / "cloud.npy", np.rec.fromarrays([*XYZ[:3].T, stored], names=[*"xyz", name]))
    found = read_points(tmp_path / "cloud.npy", fields=["time"])
    np.testing.assert_allclose(found[:, 3], [0, 0.05, 0.1], atol=1e-6)


def test_a_meshs_samples_blend_its_colours_and_take_its_faces_normals(tmp_path):
    path = tmp_path / "face.off"
    path.write_text("COFF\n3 1 0\n0 0 0 0 0 0\n0 1 0 255 0 0\n1 0 0 0 255 0\n3 0 1 2\n")
    points = read_points(path, fields=["red", "normal_z", "green"])
    np.testing.assert_array_equal(points[:, :3], read_points(path))
    np.testing.assert_allclose(points[:, [3, 5]], points[:, [1, 0]])
    np.testing.assert_allclose(points[:, 4], -1)


def test_each_scans_pose_is_applied(tmp_path):
    expected = np.concatenate([XYZ, XYZ @ QUARTER_TURN + [5, 1, 2]])
    e57(tmp_path / "site.e57", [(1, 0, 0, 0, 0, 0, 0), (0.5**0.5, 0, 0, 0.5**0.5, 5, 1, 2)])
    np.testing.assert_allclose(read_points(tmp_path / "site.e57"), expected, atol=1e-6)
    rows = "".join(f"{x} {y} {z} 0.5\n" for x, y, z in XYZ)
    moved = "201\n1\n5 1 2\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n5 1 2 1\n0 0 0 0.5\n"
    (tmp_path / "site.ptx").write_text(f"{PTX}\n{rows}{moved}{rows}")
    np.testing.assert_allclose(read_points(tmp_path / "site.ptx"), expected)
    for path in (tmp_path / "site.ptx", tmp_path / "site.e57"):
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(Error, match=path.name):
            read_points(path)


def test_real_scans(shared):
    kitti, nuscenes = (
        shared / "formats/lidar" / x for x in ("kitti_000000.bin", "nuscenes_lidar_top.pcd.bin")
    )
    stored = np.fromfile(kitti, "<f4").reshape(-1, 4)
    np.testing.assert_array_equal(read_points(kitti, fields=["intensity"]), stored)
    stored = np.fromfile(nuscenes, "<f4").reshape(-1, 5) / [1, 1, 1, 255, 1]
    np.testing.assert_array_equal(read_points(nuscenes, fields=["intensity", "ring"]), stored)

    fields = ["intensity", "ring", "time"]
    car = shared / "data/samples/sydney-urban-objects-dataset/objects/car.8.6994"
    binary, written = (read_points(f"{car}.{x}", fields=fields) for x in ("bin", "csv"))
    np.testing.assert_allclose(binary[:, 3:], written[:, 3:], atol=1e-9)
    for name, lasers in [("ros/ouster_ros1.mcap", 64), ("pcd/ros_padding_binary.pcd", 40)]:
        intensity, ring, time = read_points(shared / "formats" / name, fields=fields).T[3:]
        assert 0 < intensity.max() <= 1 and ring.max() == lasers - 1 and 0.04 < time.max() < 0.11
