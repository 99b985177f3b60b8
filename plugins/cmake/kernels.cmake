# The target edge3d_kernels: the operator table and its CPU kernels. Operators register themselves,
# so their objects are linked whole, not from an archive.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH EDGE3D_PLUGINS_DIR)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Threads REQUIRED)

set(EDGE3D_ISAS portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND EDGE3D_ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND EDGE3D_ISAS neon)
endif()
set(EDGE3D_FLAGS_avx2 -mavx2 -mbmi -mbmi2 -mfma -mpopcnt)
set(EDGE3D_FLAGS_avx512 ${EDGE3D_FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                        -mavx512vpopcntdq)

add_library(edge3d_options INTERFACE)
target_include_directories(edge3d_options INTERFACE ${EDGE3D_PLUGINS_DIR})
target_compile_features(edge3d_options INTERFACE cxx_std_20)
# A fused multiply-add rounds differently, and indices must be the same on every machine.
target_compile_options(edge3d_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi>)

file(GLOB EDGE3D_TABLE_SOURCES CONFIGURE_DEPENDS
     ${EDGE3D_PLUGINS_DIR}/core/*.cpp ${EDGE3D_PLUGINS_DIR}/*/*/operator.cpp)
file(GLOB EDGE3D_CPU_SOURCES CONFIGURE_DEPENDS ${EDGE3D_PLUGINS_DIR}/*/*/cpu.cpp)
file(GLOB EDGE3D_CUDA_SOURCES CONFIGURE_DEPENDS ${EDGE3D_PLUGINS_DIR}/ops/*/cuda.cu)

add_library(edge3d_kernels INTERFACE)
target_link_libraries(edge3d_kernels INTERFACE edge3d_options Threads::Threads)
# Slowest set first: the linker keeps the first copy of a shared inline function, which every
# later set can then run.
foreach(part table ${EDGE3D_ISAS})
  if(part STREQUAL table)
    add_library(edge3d_${part} OBJECT ${EDGE3D_TABLE_SOURCES})
  else()
    add_library(edge3d_${part} OBJECT ${EDGE3D_CPU_SOURCES})
    string(TOUPPER ${part} upper)
    target_compile_definitions(edge3d_${part} PRIVATE EDGE3D_${upper})
    target_compile_options(edge3d_${part} PRIVATE ${EDGE3D_FLAGS_${part}})
  endif()
  target_link_libraries(edge3d_${part} PRIVATE edge3d_options)
  target_sources(edge3d_kernels INTERFACE $<TARGET_OBJECTS:edge3d_${part}>)
endforeach()
