// The binary linear layers that end a network, as one operator.
#pragma once

#include "ops/binary_conv/binary_conv.h"

namespace edge3d {

constexpr int kMaxHeadLayers = 3;

struct PackedHeadProblem {
  int layer_count;
  BinaryConvProblem layers[kMaxHeadLayers];
};

// Returns false, having done nothing, if the layers would be faster one by one.
bool packed_head_cuda(const PackedHeadProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
