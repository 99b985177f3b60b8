import subprocess
import sys

PRETEND = """
import os, platform, sys
platform.machine = lambda: "aarch64"
real = os.sysconf
os.sysconf = lambda name: real(name) + 4 * (name == "SC_NPROCESSORS_CONF")
from edge3d.cli import main
sys.exit(main(["build", "voxnet-binary-modelnet10"]))
"""


def test_an_onnx_runtime_that_aborts_with_cores_offline_gets_a_remedy(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    done = subprocess.run(
        [sys.executable, "-c", PRETEND], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode > 0 and "nvpmodel" in done.stderr and "Traceback" not in done.stderr
