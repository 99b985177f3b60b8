#include "core/error.h"
#include "ops/blend_rows/blend_rows.h"

namespace edge3d {
namespace {

class BlendRows : public Operator {
 public:
  explicit BlendRows(const Attributes&) {
    inputs_ = {cloud_input("features", kAny),
               {"indices", DType::kInt64, {kAny, kAny, kAny}},
               {"weights", DType::kFloat, {kAny, kAny, kAny}}};
    outputs_ = {{DType::kFloat, {Extent::of(1, 0), Extent::of(1, 1), Extent::of(0, 2)}}};
  }

 private:
  void check(Tensors inputs) const override {
    require_same_size(inputs, 0, {0, 1, 2}, "batch size");
    require_same_size(inputs, 1, {1, 2}, "number of queries");
    require_same_size(inputs, 2, {1, 2}, "number of neighbours");
    require(inputs[1].shape[2] > 0, "each query needs at least one neighbour");
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { blend_rows_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) blend_rows_cuda(problem(inputs, outputs), launch);
  }

  static BlendRowsProblem problem(Tensors inputs, Tensors outputs) {
    const int64_t* shape = inputs[1].shape;
    return {.rows = shape[0] * shape[1],
            .query_count = int(shape[1]),
            .count = int(inputs[0].shape[1]),
            .k = int(shape[2]),
            .channels = int(inputs[0].shape[2]),
            .features = inputs[0].as<float>(),
            .indices = inputs[1].as<int64_t>(),
            .weights = inputs[2].as<float>(),
            .output = outputs[0].as<float>()};
  }
};

const Registration<BlendRows> kBlendRows("BlendRows", {});

}  // namespace
}  // namespace edge3d
