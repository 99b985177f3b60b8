cmake_minimum_required(VERSION 3.22)
project(edge3d LANGUAGES CXX)

add_subdirectory(plugins)
