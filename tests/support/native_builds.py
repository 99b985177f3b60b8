"""Compiles tests/native on first use. A missing tool skips the test and says which."""

import fcntl
import functools
import os
import platform
import shutil
import subprocess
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


def linking_to(sdk):
    """The SDK may have been built for a newer C++ library than the system's, and bring its own."""
    return f"-DCMAKE_EXE_LINKER_FLAGS=-L{sdk}/lib -Wl,-rpath,{sdk}/lib"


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
