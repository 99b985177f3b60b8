include(cmake/kernels.cmake)
include(cmake/cuda.cmake)

if(EDGE3D_WITH_CUDA)
  target_compile_definitions(edge3d_options INTERFACE EDGE3D_WITH_CUDA)
  add_library(edge3d_cuda OBJECT ${EDGE3D_CUDA_SOURCES})
  target_link_libraries(edge3d_cuda PRIVATE edge3d_options)
  target_compile_options(edge3d_cuda PRIVATE -std=c++20 -fmad=false -Xcompiler=-fvisibility=hidden)
  target_sources(edge3d_kernels INTERFACE $<TARGET_OBJECTS:edge3d_cuda>)
  include(cmake/tensorrt_headers.cmake)
endif()

function(edge3d_add_host name kernels)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE ${kernels})
  # Hosts close the library while threads still hold its scratch memory. Its copy of the CUDA
  # runtime must not meet the host's.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
  install(TARGETS ${name} DESTINATION $<IF:$<BOOL:${SKBUILD}>,edge3d/lib,lib>)
endfunction()

edge3d_add_host(edge3d_ops "edge3d_program;edge3d_native;edge3d_kernels" hosts/c_api/c_api.cpp
                hosts/c_api/frames.cpp hosts/c_api/text_rows.cpp hosts/onnxruntime/custom_ops.cpp)

if(EDGE3D_WITH_CUDA AND TensorRT_INCLUDE_DIR)
  edge3d_add_host(edge3d_tensorrt edge3d_kernels hosts/tensorrt/plugins.cpp)
  target_include_directories(edge3d_tensorrt SYSTEM PRIVATE
                             ${TensorRT_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
else()
  message(STATUS "No CUDA or no TensorRT headers: leaving out the TensorRT plugins")
endif()

if(SKBUILD)
  edge3d_add_host(edge3d_training edge3d_training_kernels hosts/c_api/c_api.cpp)
endif()

add_subdirectory(runtime)
