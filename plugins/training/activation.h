// Activations and their gradients, as edge3d.nn.Sign and torch.relu define them.
#pragma once

#include "cpu/simd.h"
#include "training/training_operator.h"

namespace edge3d {
namespace {

EDGE3D_INLINE Floats activate(Activation activation, Floats x) {
  if (activation == Activation::kRelu) return greater(x, Floats{});
  return x >= 0 ? splat(1.0f) : splat(-1.0f);
}

EDGE3D_INLINE Floats pass_back(Activation activation, Floats x, Floats gradient) {
  if (activation == Activation::kRelu) return x > 0 ? gradient : Floats{};
  return greater(x, -x) <= 1 ? gradient : Floats{};
}

EDGE3D_INLINE void add_to(float* target, Floats value) { store(target, load(target) + value); }

// Adds factor * source(v) to each vector v of the target.
template <int Vectors, class Source>
EDGE3D_INLINE void add_scaled(float* target, Floats factor, const Source& source) {
  EDGE3D_UNROLL
  for (int v = 0; v < Vectors; ++v)
    store(target + v * kLanes, multiply_add(factor, source(v), load(target + v * kLanes)));
}

// Calls visit<Vectors>(first) to cover `length` floats, with stretches as long as will fit.
template <int... Vectors, class Visit>
EDGE3D_INLINE void for_each_stretch(int length, const Visit& visit) {
  int at = 0;
  const auto cover = [&]<int Count>() __attribute__((always_inline)) {
    for (; at + Count * kLanes <= length; at += Count * kLanes)
      visit.template operator()<Count>(at);
  };
  (cover.template operator()<Vectors>(), ...);
}

}  // namespace
}  // namespace edge3d
