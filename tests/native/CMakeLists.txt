# Builds of the kernels that only tests use. tests/support/native_builds.py drives this.
#
# By default: under AddressSanitizer and UBSan, with the CUDA kernels on the host shim and AVX-512
# emulated by SIMDe. When cross-compiling: plain, for qemu.
cmake_minimum_required(VERSION 3.25)
project(edge3d_test_builds LANGUAGES CXX)

# The portable kernels are tested on the hardware, and no test would call these builds' copies.
set(EDGE3D_WITHOUT_PORTABLE ON)
add_compile_definitions(EDGE3D_WITHOUT_PORTABLE)
include(../../plugins/cmake/kernels.cmake)
add_executable(serve serve.cpp ${EDGE3D_PLUGINS_DIR}/hosts/c_api/c_api.cpp)
target_link_libraries(serve PRIVATE edge3d_native edge3d_kernels edge3d_training_kernels)

# Only kernels have loops, and the rest compiles far sooner unoptimised.
set(has_loops $<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,avx|neon|shim>>)

if(CMAKE_CROSSCOMPILING)
  target_compile_options(edge3d_options INTERFACE $<IF:${has_loops},-O2,-O0>)
  target_link_options(serve PRIVATE -static)
  return()
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(edge3d_options INTERFACE $<IF:${has_loops},-O1,-O0> -g1 ${sanitizers})
target_link_options(edge3d_options INTERFACE ${sanitizers})
target_compile_definitions(edge3d_options INTERFACE EDGE3D_WITH_CUDA EDGE3D_EMULATE_AVX512)
set_target_properties(edge3d_kernels_avx512 edge3d_native_avx512 edge3d_training_kernels_avx512
                      PROPERTIES COMPILE_OPTIONS "${EDGE3D_FLAGS_avx2}")

add_library(shim OBJECT shim/fibers.cpp ${EDGE3D_CUDA_SOURCES})
set_source_files_properties(${EDGE3D_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
target_include_directories(shim BEFORE PRIVATE shim)
target_compile_options(shim PRIVATE -Wno-unknown-pragmas -mf16c -mpopcnt)
target_link_libraries(shim PRIVATE edge3d_options)
target_precompile_headers(shim PRIVATE ${EDGE3D_COMMON_HEADERS})
target_sources(edge3d_kernels INTERFACE $<TARGET_OBJECTS:shim>)

# One plugin library for each folder of TensorRT headers.
foreach(headers IN LISTS TENSORRT_HEADERS)
  list(FIND TENSORRT_HEADERS ${headers} index)
  add_library(tensorrt_${index} MODULE drive_plugin.cpp ${EDGE3D_PLUGINS_DIR}/hosts/tensorrt/plugins.cpp)
  target_include_directories(tensorrt_${index} SYSTEM PRIVATE ${headers} shim)
  target_link_libraries(tensorrt_${index} PRIVATE edge3d_kernels)
endforeach()
