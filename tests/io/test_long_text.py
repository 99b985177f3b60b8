"""Long tables, whose plain rows are read natively and whose middles Python may never see."""

import numpy as np
import pytest

from edge3d import Error, read_points
from edge3d.io.plain_rows import plain_rows

POINTS = np.random.default_rng(0).integers(-9999, 9999, (1000, 3)) / 8


def test_numbers_round_as_pythons_do():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-8, 12, 3000)
    words = [f"{x:.{rng.integers(18)}{rng.choice([*'feE'])}}" for x in values]
    words += ["-0", "5.", "-.5", "nan", "-inf", "9007199254740993", "0." + "1" * 30]
    found = plain_rows("\n".join(words).encode(), [0]).values
    assert found.tobytes() == np.array([*map(float, words)]).tobytes()


@pytest.mark.parametrize(
    "line", ["1 2", "1 2-3", "1 2 3m", "1 2 1e", "1 . 3", "1 2 1.2.3", '1 2 3 "a', "1 2 3 a\r4 5 6"]
)
def test_anything_else_is_left_to_python(line):
    assert plain_rows(f"1 2 3\n{line}".encode(), [0, 1, 2]) is None


def written(path, changes=(), end="\n"):
    lines = ["name,z,x,y", *(f"p{i},{z},{x},{y}" for i, (x, y, z) in enumerate(POINTS))]
    for place, line in changes:
        lines.insert(place, line)
    path.write_bytes((end.join(lines) + end).encode())
    return path


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "changes",
    [
        [],
        [(600, ""), (700, "# 1,2,3,4")],
        [(600, ",,,")],
        [(600, "Subtotal,1,2,3"), (1002, "Total,1,2,3")],
    ],
)
def test_what_is_no_point_is_passed_over_in_the_middle_too(tmp_path, changes, end):
    np.testing.assert_array_equal(read_points(written(tmp_path / "a.csv", changes, end)), POINTS)


@pytest.mark.parametrize(
    ("place", "line"), [(600, "p,1,two,3"), (999, "p,1,2"), (1001, "max,1,2,3")]
)
def test_a_fault_is_named_by_its_true_line(tmp_path, place, line):
    with pytest.raises(Error, match=f"line {place + 1} of"):
        read_points(written(tmp_path / "a.csv", [(place, line)]))
