set(EDGE3D_PLUGINS_DIR ${CMAKE_CURRENT_SOURCE_DIR})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)
include(cmake/kernels.cmake)

edge3d_add_kernels(kernels)

add_library(edge3d_ops MODULE hosts/c_api/c_api.cpp hosts/onnxruntime/custom_ops.cpp)
target_link_libraries(edge3d_ops PRIVATE kernels)
# ONNX Runtime closes the library with each session, while threads still hold its scratch memory.
target_link_options(edge3d_ops PRIVATE LINKER:-z,nodelete)
install(TARGETS edge3d_ops DESTINATION edge3d/lib)
