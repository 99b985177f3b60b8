// The two handles that TensorRT's headers take from CUDA's.
#pragma once

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
