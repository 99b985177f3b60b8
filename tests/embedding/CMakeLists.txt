cmake_minimum_required(VERSION 3.16)
project(embedding_tests LANGUAGES CXX)

add_subdirectory(../../examples/cpp example)
find_package(edge3d REQUIRED)
find_package(Threads REQUIRED)
add_executable(endure endure.cpp)
target_link_libraries(endure PRIVATE edge3d::edge3d Threads::Threads ${CMAKE_DL_LIBS})
