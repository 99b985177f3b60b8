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

SOURCES = {x.parent.name: x for x in sorted(ROOT.glob("plugins/ops/*/cuda.cu"))}
SOURCES |= {x.stem: x for x in sorted(ROOT.glob("plugins/cuda/*.cu"))}


def tool(name):
    from_wheels = Path(sys.prefix).glob(f"lib/python*/site-packages/nvidia/*/bin/{name}")
    return shutil.which(name) or next(from_wheels, None) or pytest.skip(f"needs {name}")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def compile_for(tmp_path_factory):
    @functools.cache
    def ptx_for(operator, chip):
        ptx = tmp_path_factory.mktemp("cuda") / "kernels.ptx"
        options = ["-std=c++20", "-fmad=false", f"-arch=sm_{chip}", "-ptx", f"-I{ROOT}/plugins"]
        return ptx, run(tool("nvcc"), *options, SOURCES[operator], "-o", ptx)

    @functools.cache
    def compile_for(operator, chip):
        # PTX takes most of the time, and Hopper's differs from Orin's only in 1-bit products.
        ptx, log = ptx_for(operator, 87 if chip == 90 else chip)
        if chip == 90 and ".b1." in ptx.read_text():
            ptx, log = ptx_for(operator, chip)
        cubin = ptx.with_suffix(f".{chip}.cubin")
        options = ["--verbose", "--fmad=false", f"--gpu-name=sm_{chip}"]
        return cubin, log + run(tool("ptxas"), *options, ptx, "-o", cubin)

    return compile_for


@pytest.mark.parametrize("chip", [87, 90])
@pytest.mark.parametrize("operator", SOURCES)
def test_no_kernel_spills_registers(compile_for, operator, chip):
    _, log = compile_for(operator, chip)
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert "warning" not in log


def kernels_in(cubin):
    """The machine code of each, by its mangled name."""
    code = subprocess.check_output([tool("nvdisasm"), "--print-code", cubin], text=True)
    _, *parts = re.split(r"^\.text\.(\w+):$", code, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def innermost_loop_with(mnemonic, code):
    jumps = re.finditer(r"BRA[^;]*`\((\.L_\w+)\)", code)
    loops = [code[code.index(f"{jump[1]}:") : jump.end()] for jump in jumps]
    return re.findall(
        r"/\*[0-9a-f]{4,}\*/ +(.*)", min((x for x in loops if mnemonic in x), key=len)
    )


@pytest.mark.parametrize("chip", [87, 90])
@pytest.mark.parametrize(
    ("operator", "kernel"),
    [
        ("binary_conv", "convolve_grid"),
        ("binary_conv", "convolve_by_mmaILNS0_5InputE0"),
        ("binary_conv", "convolve_by_mmaILNS0_5InputE1"),
        ("packed_block", "convolve_by_mma"),
    ],
    ids=["first layer", "plain", "padded", "block"],
)
def test_binary_layers_keep_their_tensor_cores_busy(compile_for, operator, kernel, chip):
    kernels = kernels_in(compile_for(operator, chip)[0])
    (code,) = (code for name, code in kernels.items() if kernel in name)
    loop = innermost_loop_with("BMMA", code)
    assert len(loop) <= 20 * sum("BMMA.168256" in x for x in loop)
    assert not any("CALL" in x for x in loop)


@pytest.mark.parametrize("chip", [87, 90])
def test_edge_conv_has_float16_tensor_cores(compile_for, chip):
    kernels = kernels_in(compile_for("edge_conv", chip)[0])
    in_half = [code for name, code in kernels.items() if "convolve_in_half" in name]
    assert [x.count("HMMA.16816.F32") > 0 for x in in_half] == [True, True]


@pytest.mark.parametrize("chip", [75, 120])
def test_other_chips_compile_without_them(compile_for, chip):
    if f"sm_{chip}" not in subprocess.check_output([tool("nvcc"), "--list-gpu-code"], text=True):
        pytest.skip(f"this nvcc has no sm_{chip}")
    cubin, _ = compile_for("binary_conv", chip)
    assert not re.search(r"\b[BI]MMA", "".join(kernels_in(cubin).values()))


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
