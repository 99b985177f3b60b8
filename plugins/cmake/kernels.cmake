# The targets edge3d_kernels, with the operators that any graph may hold, edge3d_native, with those
# of the native back end alone, edge3d_program, which is that back end, and edge3d_training_kernels.
# Operators register themselves, so their objects are linked whole, not from an archive.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH EDGE3D_PLUGINS_DIR)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Threads REQUIRED)

if(NOT EDGE3D_WITHOUT_PORTABLE)
  set(EDGE3D_ISAS portable)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND EDGE3D_ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND EDGE3D_ISAS neon)
endif()
if(EDGE3D_ISAS MATCHES "portable;")  # Few processors then run it, and this makes it a quarter smaller.
  set(EDGE3D_FLAGS_portable -O2)
endif()
set(EDGE3D_FLAGS_avx2 -mavx2 -mbmi -mbmi2 -mfma -mpopcnt)
set(EDGE3D_FLAGS_avx512 ${EDGE3D_FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                        -mavx512vpopcntdq -mavx512vnni)

add_library(edge3d_options INTERFACE)
target_include_directories(edge3d_options INTERFACE ${EDGE3D_PLUGINS_DIR})
target_compile_features(edge3d_options INTERFACE cxx_std_20)
# A fused multiply-add rounds differently, and indices must be the same on every machine.
target_compile_options(edge3d_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi>)

file(GLOB EDGE3D_CUDA_SOURCES CONFIGURE_DEPENDS ${EDGE3D_PLUGINS_DIR}/ops/*/cuda.cu
                                                ${EDGE3D_PLUGINS_DIR}/cuda/*.cu)

function(edge3d_add_objects name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${EDGE3D_PLUGINS_DIR}/${pattern})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${name} PRIVATE edge3d_options)
endfunction()

# Parsing these takes half of a small file's time.
set(EDGE3D_COMMON_HEADERS <algorithm> <array> <bit> <cmath> <functional>
                          ${EDGE3D_PLUGINS_DIR}/core/operator.h)
if(CMAKE_CXX_COMPILER_LAUNCHER)  # ccache passes over every file that uses a precompiled header.
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# The other folders are built with the same flags, and so share these headers.
function(edge3d_precompile name part)
  if(name MATCHES "^edge3d_kernels")
    target_precompile_headers(${name}_${part} PRIVATE ${EDGE3D_COMMON_HEADERS} ${ARGN})
  else()
    target_precompile_headers(${name}_${part} REUSE_FROM edge3d_kernels_${part})
  endif()
endfunction()

# The operators of one folder, to be linked with the objects of `kernels`.
function(edge3d_add_table name folder kernels)
  add_library(${name} INTERFACE)
  target_link_libraries(${name} INTERFACE edge3d_options Threads::Threads)
  edge3d_add_objects(${name}_table ${folder}/*/operator.cpp)
  target_compile_options(${name}_table PRIVATE -Os)
  edge3d_precompile(${name} table)
  target_sources(${name} INTERFACE $<TARGET_OBJECTS:edge3d_core>
                                   $<TARGET_OBJECTS:${name}_table>)
  # Slowest set first: the linker keeps the first copy of a shared inline function, which every
  # later set can then run.
  foreach(isa ${EDGE3D_ISAS})
    target_sources(${name} INTERFACE $<TARGET_OBJECTS:${kernels}_${isa}>)
  endforeach()
endfunction()

# The operators of one folder, with their CPU kernels.
function(edge3d_add_kernels name folder)
  edge3d_add_table(${name} ${folder} ${name})
  foreach(isa ${EDGE3D_ISAS})
    edge3d_add_objects(${name}_${isa} ${folder}/*/cpu.cpp)
    string(TOUPPER ${isa} upper)
    target_compile_definitions(${name}_${isa} PRIVATE EDGE3D_${upper})
    target_compile_options(${name}_${isa} PRIVATE ${EDGE3D_FLAGS_${isa}})
    edge3d_precompile(${name} ${isa} ${EDGE3D_PLUGINS_DIR}/cpu/simd.h)
  endforeach()
endfunction()

edge3d_add_objects(edge3d_core core/*.cpp)
edge3d_add_kernels(edge3d_kernels ops)
edge3d_add_kernels(edge3d_native native/ops)
edge3d_add_objects(edge3d_program native/*.cpp)
edge3d_add_kernels(edge3d_training_kernels training)
