cmake_minimum_required(VERSION 3.25)
project(edge3d LANGUAGES CXX)

add_subdirectory(plugins)
