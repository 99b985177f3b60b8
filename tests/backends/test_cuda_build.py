"""What nvcc makes of the kernels."""

import functools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.native_builds import ROOT, tensorrt_headers

pytestmark = pytest.mark.xdist_group("nvcc")


def tool(name):
    from_wheels = Path(sys.prefix).glob(f"lib/python*/site-packages/nvidia/*/bin/{name}")
    return shutil.which(name) or next(from_wheels, None) or pytest.skip(f"needs {name}")


@pytest.fixture(scope="module")
def compile_for(tmp_path_factory):
    @functools.cache
    def compile_for(operator, chip):
        cubin = tmp_path_factory.mktemp("cubin") / "kernels.cubin"
        source = ROOT / "plugins/ops" / operator / "cuda.cu"
        options = [
            "-std=c++20",
            "-fmad=false",
            f"-arch=sm_{chip}",
            "-cubin",
            "-Xptxas=-v",
            f"-I{ROOT}/plugins",
        ]
        done = subprocess.run(
            [tool("nvcc"), *options, source, "-o", cubin], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return cubin, done.stderr

    return compile_for


@pytest.mark.parametrize("chip", [87, 90])
@pytest.mark.parametrize(
    "operator", [x.parent.name for x in sorted(ROOT.glob("plugins/ops/*/cuda.cu"))]
)
def test_no_kernel_spills_registers(compile_for, operator, chip):
    _, log = compile_for(operator, chip)
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert "warning" not in log


@pytest.mark.parametrize("chip", [87, 90])
def test_binary_layers_use_one_bit_tensor_cores(compile_for, chip):
    cubin, _ = compile_for("binary_conv", chip)
    code = subprocess.check_output([tool("nvdisasm"), cubin], text=True)
    assert set(re.findall(r"\b[BIH]MMA[\w.]*", code)) == {"BMMA.168256.AND.POPC"}


@pytest.mark.parametrize("chip", [75, 120])
def test_other_chips_compile_without_them(compile_for, chip):
    if f"sm_{chip}" not in subprocess.check_output([tool("nvcc"), "--list-gpu-code"], text=True):
        pytest.skip(f"this nvcc has no sm_{chip}")
    cubin, _ = compile_for("binary_conv", chip)
    assert not re.search(
        r"\b[BI]MMA", subprocess.check_output([tool("nvdisasm"), cubin], text=True)
    )


@pytest.mark.parametrize("damaged", [False, True])
def test_downloaded_tensorrt_headers_are_checked(tmp_path, damaged):
    is_pinned = re.compile(r"MAJOR 10\b.*MINOR 3\b", re.DOTALL).search
    pinned = [x for x in tensorrt_headers() if is_pinned((x / "NvInferVersion.h").read_text())]
    if not pinned:
        pytest.skip("needs TensorRT 10.3's headers")
    mirror = shutil.copytree(pinned[0], tmp_path / "mirror")
    if damaged:
        (mirror / "NvInferImpl.h").write_text("int surprise;")
    script = tmp_path / "try.cmake"
    script.write_text(
        "cmake_minimum_required(VERSION "
        f"3.25)\ninclude({ROOT}/plugins/cmake/tensorrt_headers.cmake)\n"
        f"unset(TensorRT_INCLUDE_DIR CACHE)\nedge3d_download_tensorrt_headers({tmp_path}/got)\n"
        'message(STATUS "found=${TensorRT_INCLUDE_DIR}")'
    )
    command = ["cmake", f"-DEDGE3D_TENSORRT_HEADERS_URL={mirror.as_uri()}", "-P", script]
    output = subprocess.check_output(command, text=True, cwd=tmp_path)
    assert output.split("found=")[1].strip() == ("" if damaged else f"{tmp_path}/got")
