# Turns CUDA on if there is a compiler for it, and sets EDGE3D_WITH_CUDA.

set(EDGE3D_CUDA AUTO CACHE STRING "Compile the CUDA kernels: AUTO, ON or OFF")
if(DEFINED ENV{EDGE3D_CUDA})
  set(EDGE3D_CUDA $ENV{EDGE3D_CUDA})
endif()
set(EDGE3D_WITH_CUDA OFF)
if(NOT EDGE3D_CUDA)
  return()
endif()

# JetPack leaves nvcc off the PATH.
find_program(EDGE3D_NVCC NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
if(EDGE3D_NVCC)
  execute_process(COMMAND ${EDGE3D_NVCC} --list-gpu-code OUTPUT_VARIABLE known_chips)
  execute_process(COMMAND ${EDGE3D_NVCC} --version OUTPUT_VARIABLE nvcc_version)
endif()
if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)  # For C++20.
  if(EDGE3D_CUDA STREQUAL AUTO)
    message(STATUS "No CUDA 12 or later: building the CPU kernels only")
    return()
  endif()
  message(FATAL_ERROR "EDGE3D_CUDA is ON, but there is no nvcc of CUDA 12 or later on the PATH")
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  foreach(chip 75 80 87 89 90 110 120)
    if(known_chips MATCHES "sm_${chip}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${chip}-real)
    endif()
  endforeach()
  list(APPEND CMAKE_CUDA_ARCHITECTURES 80-virtual)  # Any other chip compiles this as it loads.
endif()
set(CMAKE_CUDA_COMPILER ${EDGE3D_NVCC})
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # So that the library loads where there is no driver.
enable_language(CUDA)
set(EDGE3D_WITH_CUDA ON)
