// All that a classifier does to a cloud before its layers can fill a GPU, as one operator:
//   [DropStrays] [AlignHeading] Normalize Downsample, or
//   [DropStrays] [AlignHeading] VoxelizeBits PackedConv.
#pragma once

#include "ops/binary_conv/binary_conv.h"
#include "ops/drop_strays/drop_strays.h"
#include "ops/voxelize/voxelize.h"

namespace edge3d {

struct PrepareObjectProblem {
  DropStraysProblem strays;  // The input. Its `most` is zero if strays stay.
  int turns;                 // Zero if the heading stays.
  Point* clouds;             // [batch * turns, count], for the stages to work in, if any needs to.

  int samples;  // Zero for a grid.
  Point* kept;

  VoxelizeProblem grid;
  BinaryConvProblem first_layer;
};

enum class StagesDone { kNone, kAllButLast, kAll };

StagesDone prepare_object_cuda(const PrepareObjectProblem& problem, const CudaLaunch& launch);

}  // namespace edge3d
