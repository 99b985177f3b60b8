# libedge3d, which holds the CPU kernels too, and its package for find_package(edge3d). All that
# needs CUDA is in libedge3d_gpu, which it loads for a GPU's plan.
# Under pip it goes into the Python environment's own prefix, where CMake looks once that is active.
find_path(EDGE3D_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include)
if(NOT EDGE3D_JSON_INCLUDE_DIR)
  if(SKBUILD)  # Only without pip's build isolation, which would have fetched it.
    message(WARNING "No nlohmann-json: leaving out the C++ library")
    return()
  endif()
  message(FATAL_ERROR "The C++ library needs nlohmann-json3-dev.")
endif()

# Both libraries have these.
set(sessions libraries.cpp onnxruntime_session.cpp ../hosts/onnxruntime/custom_ops.cpp)

add_library(edge3d SHARED engine.cpp feeding.cpp plan.cpp checksums.cpp native_session.cpp
                          ${sessions})
target_include_directories(edge3d SYSTEM PRIVATE ${EDGE3D_JSON_INCLUDE_DIR})
target_link_libraries(edge3d PRIVATE edge3d_program edge3d_native)
target_compile_features(edge3d INTERFACE cxx_std_17)
set_source_files_properties(engine.cpp plan.cpp ${sessions} PROPERTIES COMPILE_OPTIONS -Os)
set_source_files_properties(feeding.cpp PROPERTIES COMPILE_OPTIONS -O2)
set(libraries edge3d)

if(EDGE3D_WITH_CUDA)
  edge3d_add_table(edge3d_kernels_without_cuda ops edge3d_kernels)
  foreach(target edge3d edge3d_kernels_without_cuda_table)
    target_compile_options(${target} PRIVATE -UEDGE3D_WITH_CUDA)
  endforeach()
  target_link_libraries(edge3d PRIVATE edge3d_kernels_without_cuda)

  add_library(edge3d_gpu MODULE gpu_sessions.cpp ${sessions})
  target_link_libraries(edge3d_gpu PRIVATE edge3d_kernels)
  list(APPEND libraries edge3d_gpu)
  if(TensorRT_INCLUDE_DIR)
    target_sources(edge3d_gpu PRIVATE tensorrt_session.cpp ../hosts/tensorrt/plugins.cpp)
    target_include_directories(edge3d_gpu SYSTEM PRIVATE
                               ${TensorRT_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_compile_definitions(edge3d_gpu PRIVATE EDGE3D_WITH_TENSORRT)
  endif()
else()
  target_link_libraries(edge3d PRIVATE edge3d_kernels)
endif()

foreach(library ${libraries})
  target_include_directories(${library} PUBLIC include)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${library} PRIVATE LINKER:-z,nodelete,--exclude-libs,ALL,-Bsymbolic,--gc-sections
                                         $<$<CONFIG:Release>:-s>)
endforeach()

if(SKBUILD)
  set(prefix ${SKBUILD_DATA_DIR}/)
else()
  # The back ends are opened at run time, and looked for in these SDKs too.
  foreach(sdk ${ONNXRUNTIME_ROOT} $ENV{ONNXRUNTIME_ROOT} ${TensorRT_ROOT} $ENV{TensorRT_ROOT})
    get_filename_component(folder ${sdk}/lib ABSOLUTE BASE_DIR ${CMAKE_SOURCE_DIR})
    set_property(TARGET ${libraries} APPEND PROPERTY INSTALL_RPATH ${folder})
  endforeach()
endif()
install(TARGETS ${libraries} DESTINATION ${prefix}lib)
install(DIRECTORY include/ DESTINATION ${prefix}include)
install(FILES edge3dConfig.cmake DESTINATION ${prefix}lib/cmake/edge3d)
