#include "ops/fps/fps.h"

namespace edge3d {
namespace {

enum class Output { kInOrderTaken, kInOrderGiven };

class Sample : public Operator {
 public:
  Sample(const Attributes& attributes, Output output)
      : samples_(attributes.integer("samples", 1, kMaxPoints)), output_(output) {
    inputs_ = {cloud_input("points")};
    const OutputSpec cloud{DType::kFloat, {Extent::of(0, 0), samples_, 3}};
    outputs_ = {cloud};
    if (output == Output::kInOrderTaken)
      outputs_ = {{DType::kInt64, {Extent::of(0, 0), samples_}}, cloud, cloud};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return fps_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1], samples_);
    return 0;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { fps_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) fps_cuda(problem(inputs, outputs), launch);
  }

  FpsProblem problem(Tensors inputs, Tensors outputs) const {
    FpsProblem problem{};
    problem.batch = int(inputs[0].shape[0]);
    problem.count = int(inputs[0].shape[1]);
    problem.samples = samples_;
    problem.points = inputs[0].as<Point>();
    if (output_ == Output::kInOrderGiven) {
      problem.kept = outputs[0].as<Point>();
    } else {
      problem.indices = outputs[0].as<int64_t>();
      problem.sampled = outputs[1].as<Point>();
      problem.distinct = outputs[2].as<Point>();
    }
    return problem;
  }

  int samples_;
  Output output_;
};

const std::vector<AttributeSpec> kAttributes{{"samples", AttributeKind::kInt}};
const Registration<Sample, Output::kInOrderTaken> kFps("FarthestPointSample", kAttributes);
const Registration<Sample, Output::kInOrderGiven> kDownsample("Downsample", kAttributes);

}  // namespace
}  // namespace edge3d
