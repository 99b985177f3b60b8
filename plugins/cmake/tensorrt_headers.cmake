# Sets TensorRT_INCLUDE_DIR. NVIDIA's wheels hold no headers, so without an SDK they are downloaded.
# A library built on the 10.3 headers loads in every later TensorRT.

set(EDGE3D_TENSORRT_HEADERS_URL https://raw.githubusercontent.com/NVIDIA/TensorRT/v10.3.0/include
    CACHE STRING "Where to get TensorRT's headers if they are not installed. Empty for nowhere.")

function(edge3d_download_tensorrt_headers folder)
  set(hashes "")
  foreach(header NvInferImpl NvInferLegacyDims NvInferPluginUtils NvInferRuntime NvInferRuntimeBase
                 NvInferRuntimeCommon NvInferRuntimePlugin NvInferVersion)
    file(DOWNLOAD ${EDGE3D_TENSORRT_HEADERS_URL}/${header}.h ${folder}/${header}.h
         STATUS status TIMEOUT 15 TLS_VERIFY ON)
    if(NOT status MATCHES "^0;")
      return()
    endif()
    file(SHA256 ${folder}/${header}.h hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA256 whole "${hashes}")
  if(whole STREQUAL b3eb539d92753328b9dce36a9f52cf5fe9e1b1cc57e6dcd7907c3d7009e6471c)
    set(TensorRT_INCLUDE_DIR ${folder} CACHE PATH "" FORCE)
  endif()
endfunction()

function(edge3d_has_plugin_v3 result folder)
  file(STRINGS ${folder}/NvInferRuntime.h found REGEX "class IPluginV3OneBuild")
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_path(TensorRT_INCLUDE_DIR NvInferRuntime.h VALIDATOR edge3d_has_plugin_v3
          HINTS ${TensorRT_ROOT} ENV TensorRT_ROOT
          PATHS /opt/tensorrt /usr/local/tensorrt PATH_SUFFIXES include)
if(NOT TensorRT_INCLUDE_DIR AND EDGE3D_TENSORRT_HEADERS_URL)
  edge3d_download_tensorrt_headers(${CMAKE_BINARY_DIR}/tensorrt_headers)
endif()
