"""Damaged and oversized files, and a process that dies while it writes."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from edge3d import Error, read_points

_POINTS = np.array([[0, 0, 0], [1, 0, 0], [0, 1.5, 0], [0, 0, 2]], "<f4")
_ROWS = b"0 0 0\n1 0 0\n0 1.5 0\n0 0 2\n"
_FACES = b"3 0 1 2\n4 0 1 2 3\n"
_PLY = (
    b"ply\nformat %s 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    b"element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
)
_PCD = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 4\nHEIGHT 1\nPOINTS 4\nDATA %s\n"
_LITERAL_LZF = b"".join(b"\x17" + half.tobytes() for half in _POINTS.T.reshape(2, 6))

# One of each format whose parser is edge3d's own.
SEEDS = {
    "a.csv": b'Title\n"x";"y";"z"\n4\n' + _ROWS.replace(b" ", b";").replace(b".", b","),
    "b.pts": b"4\n" + _ROWS,
    "c.off": b"OFF\n4 2 0\n" + _ROWS + _FACES,
    "d.ply": _PLY % b"ascii" + _ROWS + _FACES,
    "e.ply": _PLY % b"binary_little_endian" + _POINTS.tobytes() + bytes(map(int, _FACES.split())),
    "f.pcd": _PCD % b"ascii" + _ROWS,
    "g.pcd": _PCD % b"binary" + _POINTS.tobytes(),
    "h.pcd": _PCD % b"binary_compressed" + np.array([50, 48], "<u4").tobytes() + _LITERAL_LZF,
    "i.binvox": b"#binvox 1\ndim 4 4 4\ntranslate 0 0 0\nscale 1\ndata\n\x00\x20\x01\x20",
    "j.bin": np.c_[_POINTS, _POINTS[:, 1] / 2].tobytes(),
}
_WORDS = [b"-1", b"0", b"99999999", b"9" * 30, b"1e308", b"nan", b"", b'"', b"\n", b"list"]


def mutated(data, rng):
    for _ in range(rng.integers(1, 4)):
        start, end = sorted(rng.integers(len(data) + 1, size=2))
        words = [match.span() for match in re.finditer(rb"[\w.]+", data)] or [(0, 0)]
        left, right = words[rng.integers(len(words))]
        data = [
            data[:start] + rng.bytes(1) + data[start + 1 :],
            data[:start] + data[end:],
            data[:end] + data[start:],
            *[data[:left] + _WORDS[rng.integers(len(_WORDS))] + data[right:]] * 2,
        ][rng.integers(5)]
    return data


@pytest.mark.parametrize("name", SEEDS)
def test_a_mutated_file_gives_finite_points_or_one_message(tmp_path, name, recwarn):
    """EDGE3D_MUTATIONS sets how many."""
    if name == "h.pcd":
        pytest.importorskip("lzf")
    path, rng = tmp_path / name, np.random.default_rng(0)
    path.write_bytes(SEEDS[name])
    assert len(read_points(path, samples=9)) >= 4
    for _ in range(int(os.environ.get("EDGE3D_MUTATIONS", "400"))):
        path.write_bytes(data := mutated(SEEDS[name], rng))
        try:
            points = read_points(path, samples=9)
            assert points.shape[1:] == (3,) and len(points) and np.isfinite(points).all(), data
        except Error as error:
            assert name in str(error), data
        assert not recwarn.list, (data, recwarn.pop().message)


def test_numbers_that_overflow(tmp_path, recwarn):
    (path := tmp_path / "a.off").write_bytes(SEEDS["c.off"].replace(b"1.5 0", b"1.5 1e308"))
    assert np.isfinite(read_points(path)).all()
    (path := tmp_path / "a.ply").write_bytes(SEEDS["d.ply"].replace(b"3 0 1 2", b"3 0 1 1e308"))
    with pytest.raises(Error, match="a vertex that is not there"):
        read_points(path)
    assert not recwarn.list


def test_oversized_files_are_refused_within_two_gigabytes(tmp_path):
    for name, size in (
        ("huge.csv", 3 << 30),
        ("huge.onnx", 3 << 30),
        ("many.bin", 16 * (2**26 + 1)),
    ):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # Sparse.
    np.lib.format.open_memmap(tmp_path / "many.npy", "w+", np.float32, (2**26 + 1, 3))
    program = """
import resource, edge3d
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for call in [
    lambda: edge3d.read_points("huge.csv"),
    lambda: edge3d.read_points("many.bin", layout="kitti"),
    lambda: edge3d.read_points("many.npy"),
    lambda: edge3d.build("huge.onnx"),
    lambda: edge3d.Engine("huge.onnx"),
]:
    try:
        call()
    except edge3d.Error as error:
        print(error)
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, text=True
    ).splitlines()
    assert len(lines) == 5 and all("limit" in line for line in lines)


def test_a_kill_while_writing_leaves_the_earlier_file(tmp_path):
    (tmp_path / "engine.plan").write_text("earlier")
    program = """
import os, signal
from edge3d.files import replacing
with replacing("engine.plan") as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "engine.plan").read_text() == "earlier"
