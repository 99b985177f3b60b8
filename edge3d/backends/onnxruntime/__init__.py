"""ONNX Runtime with edge3d's custom operators, on its CPU or CUDA provider."""

import os
import platform
import subprocess
import sys

from edge3d.errors import Error


def _check_that_it_can_be_imported() -> None:
    """Some releases abort as they load on Arm with cores offline, as in a Jetson's low-power modes.
    An abort cannot be caught, so there another process tries first."""
    has_idle_cores = os.sysconf("SC_NPROCESSORS_ONLN") < os.sysconf("SC_NPROCESSORS_CONF")
    if platform.machine() != "aarch64" or not has_idle_cores or "onnxruntime" in sys.modules:
        return
    if (
        subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True).returncode
        < 0
    ):
        raise Error(
            "this ONNX Runtime crashes while some cores are offline. Choose a power mode with "
            "every core on (sudo nvpmodel -m 0), or run: pip install 'onnxruntime<1.21'"
        )


_check_that_it_can_be_imported()
