#include "core/error.h"
#include "ops/knn/knn.h"

namespace edge3d {
namespace {

// One operator under two names, because coordinates and features have different function bodies.
class Nearest : public Operator {
 public:
  Nearest(const Attributes& attributes, int64_t width)
      : k_(attributes.integer("k", 1, kMaxNeighbours)) {
    inputs_ = {cloud_input("points", width), {"queries", DType::kFloat, {kAny, kAny, width}}};
    const std::vector<Extent> shape{Extent::of(0, 0), Extent::of(1, 1), k_};
    outputs_ = {{DType::kInt64, shape}, {DType::kFloat, shape}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda) return search_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1}, "batch size");
    require_same_size(inputs, 2, {0, 1}, "width");
    require(inputs[0].shape[2] > 0, "points need at least one coordinate");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { knn_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) knn_cuda(problem(inputs, outputs), launch);
  }

  KnnProblem problem(Tensors inputs, Tensors outputs) const {
    return {Search::of(inputs, k_, outputs[0]), outputs[1].as<float>()};
  }

  int k_;
};

const std::vector<AttributeSpec> kAttributes{{"k", AttributeKind::kInt}};
const Registration<Nearest, 3> kNeighbors("NearestNeighbors", kAttributes);
const Registration<Nearest, kAny> kFeatures("NearestFeatures", kAttributes);

}  // namespace
}  // namespace edge3d
