import numpy as np
import pytest

from edge3d import Error, read_points
from edge3d.io.ply import write_coloured

POINTS = [[1.5, -2.25, 3], [665187.125, 0.5, -6]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="cloud.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_points(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n665187.125 0.5 -6",
        "\ufeffX,Y,Z\r\n1.5,-2.25,3\r\n\r\n665187.125,0.5,-6\r\n,,\r\n",
        "Survey of 3 May 2024\n\nx;y;z;\n2\n1,5;-2,25;3;\n665187,125;0,5;-6;\n",
        "1,5 -2,25 3\n665187,125 0,5 -6\n",
        "1.5, -2.25, 3\n665187.125, 0.5, -6\n",
        '"x","y","z"\n"1,5","-2,25","3"\n"665187,125","0,5","-6"\n',
        "id\tZ (m)\tX (m)\tY (m)\tname\n7\t3\t1.5\t-2.25\tan oak\n9\t-6\t665187.125\t0.5\telm\n",
        ",x,y,z\n0,1.5,-2.25,3\n1,nan,0,0\n2,665187.125,.5,-6e0\n",
        "# Easting Northing Elevation\n1.5  \N{MINUS SIGN}2.25   3\n# second\n665187.125 0.5 -6\n",
    ],
)
def test_text_as_people_save_it(read, text):
    assert read(text, "CLOUD.CSV").tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n1,5,2,25,3,5\n", "line 2.*6 values under 3 column names"),
        ("1,05,2,25,3,5\n", "commas both between values and for decimals"),
        ("1,234;5;6\n", "line 1.*decimals or thousands"),
        ("1.234,5;2,5;3\n", "decimals or thousands"),
        ("a,b,c,d\n1,2,3,4\n", "Name them x, y and z"),
        ("1 .5 .5 .5\n2 .1 .2 .3\n3 .3 .2 .1\n", "row number"),
        ("1 2 3\n4 5\n", "line 2.*too few values"),
        ("1 2 3\n4 five 6\n", "line 2.*'five'"),
        ("1,2,3\n# A comment.\n#DIV/0!,5,6\n", "line 3.*'DIV/0!'"),
        ("x y\n1 2\n", "no line with three numbers"),
        ("nan nan nan\n", "no finite point"),
        ("1 2 3".encode("utf-16"), "Save it as UTF-8"),
        ("", "is empty"),
    ],
)
def test_doubtful_text_is_refused_by_name(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


ROWS = np.round(np.random.default_rng(0).uniform(10, 11, (30, 3)), 3)


def table(row, header=None, footer=None):
    """`row` formats x, y, z and the row's index, or gives that format for an index."""
    lines = [(row(i) if callable(row) else row).format(*xyz, i) for i, xyz in enumerate(ROWS)]
    return "\n".join(line for line in [header, *lines, footer] if line) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        table(lambda i: "{},{},{}," + ("top of kerb" if i < 20 else "tree"), "x,y,z,description"),
        table(lambda i: "{} {} {} " + ("top of the old kerb" if i < 20 else "tree")),
        table("{} {} {} kerb; top, 2 m | old"),
        table("{} {} {} total station", "x y z note"),
        table("a,b,c,d,{},{},{}", "kind,owner,state,note,x,y,z"),
        table(lambda i: "a b {} {} {} " + ("c d e" if i < 20 else "c"), "kind owner x y z note"),
        table("{},{},{}", "0,1,2"),
        table("{3},{0},{1},{2}", ",0,1,2"),
        table("{},{},{},0.5", "0,1,2,3"),
        table("{3},{0},{1},{2}", "id,x,y,z", "Total,1,2,3\nAverage,10.5,10.5,10.5"),
        table(lambda i: "p,{},{},{}" + "\nSubtotal,1,2,3" * (i == 2), "n,x,y,z", "Total,1,2,3"),
        table("{3},{0},{1},{2}", "id,x,y,z", "Summe,{:.2f},{:.2f},{:.2f}".format(*ROWS.sum(0))),
        table("{} {} {}", "640 480", "Total: 30 points"),
    ],
    ids=lambda text: text[:40],
)
def test_every_row_is_read_and_nothing_else(read, text):
    np.testing.assert_array_equal(read(text), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("10{3:02},{0},{1},{2}"), "row number"),
        (table(lambda i: f"{i * 7 % 31} " + "{} {} {} kerb"), "row number"),
        (table("17000000{3:02}.5 {0} {1} {2}"), "or a time"),
        (table('"{3}" {0} {1} {2}', '"x" "y" "z"'), "4 values under 3"),
        (
            table(lambda i: "pole " + "4 " * (i == 9) + "{} {} {}", "name x y z"),
            "line 11.*5 values",
        ),
        (table("{},{},{}", "1,2,3"), "columns' numbers"),
        ("0,1,2\n4,4,4\n5,1,0\n", "columns' numbers"),
        (table("{} {} {}", "2024 05 03 north yard"), "a title or a point"),
        (table("{},{},{}", "10.5,,10.5"), "line 1.*where a coordinate should be"),
        (table("{3},{0},{1},{2}", "id,x,y,z", "max,11,11,11"), "line 32.*'max'"),
    ],
    ids=lambda text: text[:40],
)
def test_a_row_or_a_column_that_may_be_no_point_is_refused(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


def test_a_comment_may_follow_a_row(read):
    assert read("1,2,3\n4,5,6 # The last.\n").tolist() == [[1, 2, 3], [4, 5, 6]]


def test_npy_layouts(tmp_path):
    path, points = tmp_path / "cloud.npy", np.arange(60.0).reshape(20, 3)
    records = np.rec.fromarrays(points.T, names="X,Y,Z")
    for array in (
        points,
        points[None],
        points.T,
        np.c_[points, points],
        records,
        points.astype(">i2"),
    ):
        np.save(path, array)
        np.testing.assert_array_equal(read_points(path), points)
    for array in (np.zeros((4, 2)), np.zeros((2, 9, 3)), np.array([{}])):
        np.save(path, array)
        with pytest.raises(Error, match=r"cloud\.npy"):
            read_points(path)


def test_meshes_are_sampled_by_area_and_repeatably(read):
    mesh = "OFF\n6 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1\n0 1 1\n3 0 1 2\n3 3 4 5\n"
    points = read(mesh, "mesh.off", samples=4000)
    assert points[:, 2].mean() == pytest.approx(0.75, abs=1e-3)
    np.testing.assert_allclose(points[points[:, 2] == 0].mean(0), [1 / 3, 1 / 3, 0], atol=0.02)
    np.testing.assert_array_equal(points, read(mesh, "mesh.off", samples=4000))


def test_a_coloured_ply_reads_back(tmp_path):
    write_coloured(tmp_path / "parts.ply", np.array(POINTS), np.array([3, 49]))
    assert read_points(tmp_path / "parts.ply").tolist() == POINTS


def test_a_scan_that_fits_two_layouts_needs_its_name(read):
    data = np.ones(20, np.float32).tobytes()
    with pytest.raises(Error, match="could be kitti or nuscenes"):
        read(data, "scan.bin")
    assert len(read(data, "scan.bin", layout="nuscenes")) == 4


def room(*others):
    """Points in a room, and more columns by name."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1, (240, 3)) * (8, 5, 3) - (0, 4, 0)
    columns = {
        "colour": rng.integers(256, size=(240, 3)),
        "shade": rng.random((240, 3)),
        "intensity": rng.random(240),
        "raw": rng.integers(65536, size=240),
        "label": rng.integers(13, size=240),
    }
    return np.column_stack([points, *(columns[name] for name in others)]).astype("<f4")


@pytest.mark.parametrize(
    "others",
    [
        "",
        "raw",
        "raw intensity",
        "colour",
        "colour label",
        "intensity colour label",
        "colour shade",
    ],
)
def test_a_scan_of_any_width(read, others):
    rows = room(*others.split())
    for options in ({}, {"columns": rows.shape[1]}):
        np.testing.assert_array_equal(read(rows.tobytes(), "scan.bin", **options), rows[:, :3])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (room("colour"), {"layout": "kitti"}, "--columns 6"),
        (room("intensity"), {"layout": "nuscenes"}, "--columns 4"),
        (room("colour"), {"columns": 7}, "whole number of 28-byte"),
        (room(), {"columns": 2}, "3 or more"),
        (room("colour").ravel()[:-3], {}, "cut short"),
        (room("intensity").astype("<f8"), {}, "not float32"),
        (room().round().astype("<f8"), {}, "float32"),
        (np.random.default_rng(0).random((404, 3), "f4"), {}, "another width"),
    ],
)
def test_a_scan_is_never_forced_into_a_width(read, rows, options, message):
    with pytest.raises(Error, match=message):
        read(rows.tobytes(), "scan.bin", **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("huge.off", "OFF\n9999999999 0 0\n"),
        (
            "huge.ply",
            "ply\nformat ascii 1.0\nelement vertex 9999999999\nproperty float x\nend_header\n",
        ),
        ("huge.pcd", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 9999999999\nDATA binary\n"),
    ],
)
def test_counts_beyond_the_limit_are_refused(read, name, content):
    with pytest.raises(Error, match="the limit is 67108864"):
        read(content, name)
