"""The C++ TensorRT runner, without TensorRT or a GPU."""

import subprocess
from pathlib import Path

import pytest

from support import native_builds
from support.native_builds import ROOT


def test_the_tensorrt_side_compiles_against_each_set_of_headers():
    cuda = next(Path("/usr/local").glob("cuda*/include/cuda_runtime_api.h"), None)
    if not (cuda and native_builds.tensorrt_headers()):
        pytest.skip("needs the headers of CUDA and TensorRT")
    for headers in native_builds.tensorrt_headers():
        folders = [f"-I{x}" for x in (ROOT / "plugins", ROOT / "plugins/runtime/include")]
        folders += [f"-isystem{x}" for x in (headers, cuda.parent)]
        source = ROOT / "plugins/runtime/tensorrt_session.cpp"
        subprocess.run(
            ["g++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", *folders, source], check=True
        )


def test_frames_of_varying_size_replay_one_graph_on_a_stand_in(tmp_path):
    here, runtime = Path(__file__).parent, ROOT / "plugins/runtime"
    folders = [f"-I{x}" for x in (here / "stand_ins", runtime.parent, runtime / "include")]
    flags = ["-std=c++20", "-fsanitize=address", "-o", tmp_path / "drive"]
    subprocess.run(["g++", *flags, *folders, here / "drive_tensorrt.cpp"], check=True)
    subprocess.run([tmp_path / "drive"], check=True)
