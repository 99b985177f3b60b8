import subprocess
import sys

import pytest

from support.native_builds import ROOT


def run_example(name, folder, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments], cwd=folder, text=True
    )


@pytest.mark.parametrize(
    ("name", "needs", "expected"),
    [("own_torch_model.py", "torch", "__main__.knn"), ("own_onnx_file.py", "brevitas", "1-bit")],
)
def test_other_peoples_models(tmp_path, name, needs, expected):
    pytest.importorskip(needs)
    output = run_example(name, tmp_path)
    assert expected in output and "float:" not in output
    assert float(output.split("largest difference:")[1]) < 1e-3
