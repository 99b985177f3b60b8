"""plugins/hosts/onnxruntime/abi.h against ONNX Runtime's real header."""

import re
import subprocess

from support.native_builds import ROOT, onnxruntime_sdk

# Enums are passed as int, and the adapter has its own names for two structs.
_CHECKS = """
#include <type_traits>
#include <onnxruntime_c_api.h>
#include "hosts/onnxruntime/abi.h"
namespace ours = edge3d::ort;
template <class T> struct Plain { using type = std::conditional_t<std::is_enum_v<T>, int, T>; };
template <class T> struct Plain<T*> { using type = typename Plain<T>::type*; };
template <> struct Plain<const OrtCustomOp*> { using type = const ours::CustomOp*; };
template <> struct Plain<const OrtApi*> { using type = ours::Api; };
template <class R, class... A, bool N> struct Plain<R (*)(A...) noexcept(N)> {
  using type = typename Plain<R>::type (*)(typename Plain<A>::type...);
};
template <class Real, class Ours>
constexpr bool kSame =
    std::is_same_v<typename Plain<Real>::type, Ours> || std::is_same_v<Ours, void*>;
#define ENTRY(name) static_assert( \\
    offsetof(OrtApi, name) == ours::name::kIndex * sizeof(void*) && \\
    kSame<decltype(OrtApi::name), ours::name::Function>, #name);
#define MEMBER(name) static_assert( \\
    offsetof(OrtCustomOp, name) == offsetof(ours::CustomOp, name) && \\
    kSame<decltype(OrtCustomOp::name), decltype(ours::CustomOp::name)>, #name);
static_assert(ours::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ours::kVariadic == INPUT_OUTPUT_VARIADIC);
static_assert(ours::kUndefinedType == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
static_assert(ours::kDefaultMemory == OrtMemTypeDefault);
static_assert(ours::kDeviceAllocator == OrtDeviceAllocator);
static_assert(ours::kLogFatalOnly == ORT_LOGGING_LEVEL_FATAL);
"""


def test_every_index_and_type_matches():
    header = next((onnxruntime_sdk() / "include").rglob("onnxruntime_c_api.h"))
    ours = (ROOT / "plugins/hosts/onnxruntime/abi.h").read_text()
    entries = re.findall(r"using (\w+) = Entry<", ours)
    members = re.findall(
        r"(?:\(\*|void\* )([A-Z]\w+)", ours.split("struct CustomOp {")[1].split("};")[0]
    )
    assert len(entries) > 20 and len(members) > 20
    source = _CHECKS + "".join(
        [*(f"ENTRY({x})\n" for x in entries), *(f"MEMBER({x})\n" for x in members)]
    )
    command = [
        "g++",
        "-std=c++20",
        "-fsyntax-only",
        f"-I{header.parent}",
        f"-I{ROOT}/plugins",
        "-xc++",
        "-",
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
