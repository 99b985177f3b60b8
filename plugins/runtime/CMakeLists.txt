# libedge3d, which holds the kernels too, and its package for find_package(edge3d).
include(GNUInstallDirs)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(edge3d SHARED engine.cpp plan.cpp)
target_include_directories(edge3d PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(edge3d INTERFACE cxx_std_17)
target_link_libraries(edge3d PRIVATE edge3d_kernels nlohmann_json::nlohmann_json OpenSSL::Crypto)
target_link_options(edge3d PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
set_target_properties(edge3d PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# ONNX Runtime's release archives have no working CMake package.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h HINTS ${ONNXRUNTIME_ROOT} ENV ONNXRUNTIME_ROOT
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT} ENV ONNXRUNTIME_ROOT PATH_SUFFIXES lib)
if(ONNXRUNTIME_INCLUDE_DIR AND ONNXRUNTIME_LIBRARY)
  list(APPEND backends onnxruntime)
  target_sources(edge3d PRIVATE onnxruntime_session.cpp ../hosts/onnxruntime/custom_ops.cpp)
  target_include_directories(edge3d SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(edge3d PRIVATE ${ONNXRUNTIME_LIBRARY})
  cmake_path(GET ONNXRUNTIME_LIBRARY PARENT_PATH folder)  # CMake leaves out one inside the project.
  set_property(TARGET edge3d APPEND PROPERTY INSTALL_RPATH ${folder})
  target_compile_definitions(edge3d PRIVATE EDGE3D_WITH_ONNXRUNTIME)
endif()

find_library(TensorRT_LIBRARY nvinfer HINTS ${TensorRT_ROOT} ENV TensorRT_ROOT PATH_SUFFIXES lib)
if(EDGE3D_WITH_CUDA AND TensorRT_INCLUDE_DIR AND TensorRT_LIBRARY)
  list(APPEND backends tensorrt)
  target_sources(edge3d PRIVATE tensorrt_session.cpp ../hosts/tensorrt/plugins.cpp)
  target_include_directories(edge3d SYSTEM PRIVATE
                             ${TensorRT_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(edge3d PRIVATE ${TensorRT_LIBRARY})
  target_compile_definitions(edge3d PRIVATE EDGE3D_WITH_TENSORRT)
endif()

if(NOT backends)
  message(FATAL_ERROR "Found no back end's SDK. Set ONNXRUNTIME_ROOT or TensorRT_ROOT.")
endif()
message(STATUS "edge3d::Engine will run: ${backends}")

install(TARGETS edge3d EXPORT edge3d)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT edge3d FILE edge3dConfig.cmake NAMESPACE edge3d:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/edge3d)
