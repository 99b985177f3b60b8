#include "core/error.h"
#include "ops/fps/fps.h"

namespace edge3d {
namespace {

enum class Output { kInOrderTaken, kInOrderGiven };
enum class Count { kFixed, kOneInStride };

class Sample : public Operator {
 public:
  Sample(const Attributes& attributes, Output output, Count count = Count::kFixed)
      : output_(output) {
    (count == Count::kFixed ? samples_ : stride_) =
        attributes.integer(count == Count::kFixed ? "samples" : "stride", 1, kMaxPoints);
    const Extent samples = stride_ ? Extent::of(0, 1, 0, stride_) : Extent(samples_);
    inputs_ = {cloud_input("points")};
    const OutputSpec cloud{DType::kFloat, {Extent::of(0, 0), samples, 3}};
    outputs_ = {cloud};
    if (output == Output::kInOrderTaken)
      outputs_ = {{DType::kInt64, {Extent::of(0, 0), samples}}, cloud, cloud};
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return fps_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1], samples(inputs));
    return 0;
  }

 private:
  int samples(Tensors inputs) const {
    return stride_ ? int(inputs[0].shape[1] / stride_) : samples_;
  }

  void check(Tensors inputs) const override {
    require(samples(inputs) > 0, "it samples one point in ", stride_, ", and the cloud has fewer");
  }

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
    problem.samples = samples(inputs);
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

  int samples_ = 0, stride_ = 0;
  Output output_;
};

const std::vector<AttributeSpec> kAttributes{{"samples", AttributeKind::kInt}};
const Registration<Sample, Output::kInOrderTaken> kFps("FarthestPointSample", kAttributes);
const Registration<Sample, Output::kInOrderGiven> kDownsample("Downsample", kAttributes);
const Registration<Sample, Output::kInOrderTaken, Count::kOneInStride> kStrided(
    "StridedSample", {{"stride", AttributeKind::kInt}});

}  // namespace
}  // namespace edge3d
