// The three tensors that every operator on edges takes first.
#pragma once

#include "core/error.h"
#include "ops/edge_conv/edge_conv.h"

namespace edge3d {

inline std::vector<InputSpec> edge_inputs(int channels) {
  return {cloud_input("neighbour terms", channels),
          {"centre terms", DType::kFloat, {kAny, kAny, channels}},
          {"indices", DType::kInt64, {kAny, kAny, kAny}}};
}

inline void check_edges(Tensors inputs) {
  require_same_size(inputs, 0, {0, 1, 2}, "batch size");
  require_same_size(inputs, 1, {1, 2}, "number of centres");
  require(inputs[2].shape[2] > 0, "each centre needs at least one neighbour");
}

inline Edges edges_in(Tensors inputs) {
  const int64_t* shape = inputs[2].shape;
  return {.batch = int(shape[0]),
          .count = int(inputs[0].shape[1]),
          .centres = int(shape[1]),
          .k = int(shape[2]),
          .channels = int(inputs[0].shape[2]),
          .neighbour_terms = inputs[0].as<float>(),
          .centre_terms = inputs[1].as<float>(),
          .indices = inputs[2].as<int64_t>()};
}

}  // namespace edge3d
