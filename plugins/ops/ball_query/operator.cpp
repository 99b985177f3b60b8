#include "ops/ball_query/ball_query.h"

namespace edge3d {
namespace {

class BallQuery : public Operator {
 public:
  explicit BallQuery(const Attributes& attributes)
      : k_(attributes.integer("k", 1, kMaxNeighbours)),
        radius_(attributes.real("radius", 0, 1e18f)) {
    inputs_ = {cloud_input("points"), {"queries", DType::kFloat, {kAny, kAny, 3}}};
    outputs_ = {{DType::kInt64, {Extent::of(0, 0), Extent::of(1, 1), k_}}};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda) return search_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void check(Tensors inputs) const override { require_same_size(inputs, 0, {0, 1}, "batch size"); }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { ball_query_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) ball_query_cuda(problem(inputs, outputs), launch);
  }

  BallQueryProblem problem(Tensors inputs, Tensors outputs) const {
    return {Search::of(inputs, k_, outputs[0]), radius_ * radius_};
  }

  int k_;
  float radius_;
};

const Registration<BallQuery> kBallQuery("BallQuery", {{"radius", AttributeKind::kFloat},
                                                       {"k", AttributeKind::kInt}});

}  // namespace
}  // namespace edge3d
