# find_package(edge3d) gives the target edge3d::edge3d. It holds wherever its prefix is moved.
if(NOT TARGET edge3d::edge3d)
  get_filename_component(edge3d_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(edge3d::edge3d SHARED IMPORTED)
  set_target_properties(edge3d::edge3d PROPERTIES
    IMPORTED_LOCATION "${edge3d_PREFIX}/lib/libedge3d.so"
    IMPORTED_SONAME libedge3d.so
    INTERFACE_INCLUDE_DIRECTORIES "${edge3d_PREFIX}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()
