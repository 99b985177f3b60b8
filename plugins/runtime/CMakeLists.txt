# libedge3d, which holds the kernels too, and its package for find_package(edge3d).
# Under pip it goes into the Python environment's own prefix, where CMake looks once that is active.
find_path(EDGE3D_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include)
if(NOT EDGE3D_JSON_INCLUDE_DIR)
  if(SKBUILD)  # Only without pip's build isolation, which would have fetched it.
    message(WARNING "No nlohmann-json: leaving out the C++ library")
    return()
  endif()
  message(FATAL_ERROR "The C++ library needs nlohmann-json3-dev.")
endif()

add_library(edge3d SHARED engine.cpp feeding.cpp libraries.cpp plan.cpp onnxruntime_session.cpp
                          ../hosts/onnxruntime/custom_ops.cpp)
target_include_directories(edge3d PUBLIC include)
target_include_directories(edge3d SYSTEM PRIVATE ${EDGE3D_JSON_INCLUDE_DIR})
target_compile_features(edge3d INTERFACE cxx_std_17)
target_link_libraries(edge3d PRIVATE edge3d_kernels ${CMAKE_DL_LIBS})
target_link_options(edge3d PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)

if(EDGE3D_WITH_CUDA AND TensorRT_INCLUDE_DIR)
  target_sources(edge3d PRIVATE tensorrt_session.cpp ../hosts/tensorrt/plugins.cpp)
  target_include_directories(edge3d SYSTEM PRIVATE
                             ${TensorRT_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_definitions(edge3d PRIVATE EDGE3D_WITH_TENSORRT)
endif()

if(SKBUILD)
  set(prefix ${SKBUILD_DATA_DIR}/)
else()
  # The back ends are opened at run time, and looked for in these SDKs too.
  foreach(sdk ${ONNXRUNTIME_ROOT} $ENV{ONNXRUNTIME_ROOT} ${TensorRT_ROOT} $ENV{TensorRT_ROOT})
    get_filename_component(folder ${sdk}/lib ABSOLUTE BASE_DIR ${CMAKE_SOURCE_DIR})
    set_property(TARGET edge3d APPEND PROPERTY INSTALL_RPATH ${folder})
  endforeach()
endif()
install(TARGETS edge3d DESTINATION ${prefix}lib)
install(DIRECTORY include/ DESTINATION ${prefix}include)
install(FILES edge3dConfig.cmake DESTINATION ${prefix}lib/cmake/edge3d)
