# The benchmarks' own programs. native_programs.py builds them.
cmake_minimum_required(VERSION 3.25)
project(edge3d_benchmarks LANGUAGES CXX)

include(../plugins/cmake/kernels.cmake)
foreach(isa ${EDGE3D_ISAS})
  string(TOUPPER ${isa} upper)
  add_executable(limits_${isa} limits.cpp)
  target_link_libraries(limits_${isa} PRIVATE edge3d_options)
  target_compile_definitions(limits_${isa} PRIVATE EDGE3D_${upper})
  target_compile_options(limits_${isa} PRIVATE ${EDGE3D_FLAGS_${isa}})
endforeach()

find_package(edge3d REQUIRED)
add_executable(time_engine time_engine.cpp)
target_link_libraries(time_engine PRIVATE edge3d::edge3d)

add_executable(peak_memory_empty peak_memory.cpp)
add_executable(peak_memory peak_memory.cpp)
target_compile_definitions(peak_memory PRIVATE WITH_ENGINE)
target_link_libraries(peak_memory PRIVATE edge3d::edge3d)
