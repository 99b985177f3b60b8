"""Compiles tests/native on first use. A missing tool skips the test and says which."""

import fcntl
import functools
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tensorrt_headers():
    """Every installed copy: TensorRT_ROOT, /opt/tensorrt* and the system's."""
    roots = [Path(root) for root in [os.environ.get("TensorRT_ROOT")] if root]  # noqa: SIM112
    folders = [root / "include" for root in [*roots, *sorted(Path("/opt").glob("tensorrt*"))]]
    folders += Path("/usr/include").glob("*-linux-gnu")
    return [folder for folder in dict.fromkeys(folders) if (folder / "NvInferRuntime.h").is_file()]


def onnxruntime_sdk():
    sdk = Path(os.environ.get("ONNXRUNTIME_ROOT", ROOT / "build/onnxruntime"))
    if not sdk.is_dir():
        pytest.skip("needs ONNX Runtime's C++ SDK in ONNXRUNTIME_ROOT")
    return sdk


def against_installed_library(name, source):
    """Builds a project that finds the C++ library which pip installed."""
    if not Path(sys.prefix, "lib/libedge3d.so").exists():
        pytest.skip("needs the C++ library in this environment: run `make develop`")
    runtime = Path(importlib.util.find_spec("onnxruntime").origin).parent
    if not runtime.is_relative_to(sys.prefix):  # The library looks only in its own environment.
        os.environ["EDGE3D_ONNXRUNTIME"] = str(next(runtime.glob("capi/libonnxruntime.so*")))
    options = [f"-DCMAKE_PREFIX_PATH={sys.prefix}", "-DCMAKE_BUILD_TYPE=Release"]
    return build(name, *options, source=source)


def build(name, *options, source=ROOT / "tests/native"):
    folder = ROOT / "build" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:  # Test workers share the build.
        fcntl.flock(lock, fcntl.LOCK_EX)
        for command in (
            ["cmake", "-G", "Ninja", "-S", source, "-B", folder, *options],
            ["cmake", "--build", folder, "-j", str(os.cpu_count())],
        ):
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return folder


@functools.cache
def sanitized():
    if platform.machine() != "x86_64" or not Path("/usr/include/simde").is_dir():
        pytest.skip("the sanitized build needs x86-64 and libsimde-dev")
    return build("checked", f"-DTENSORRT_HEADERS={';'.join(map(str, tensorrt_headers()))}")


@functools.cache
def for_arm():
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("the Arm build needs g++-aarch64-linux-gnu and qemu-user")
    return build(
        "arm",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    )


if __name__ == "__main__":
    sanitized()
    for_arm()
