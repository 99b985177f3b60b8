#include "core/error.h"
#include "ops/pack/pack.h"

namespace edge3d {
namespace {

// Thresholds floats to bits along `axis`, which becomes the last axis, in words.
class PackBits : public Operator {
 public:
  explicit PackBits(const Attributes& attributes)
      : channels_(attributes.integer("channels", 1, 1 << 24)) {
    const int rank = attributes.integer("rank", 2, 5);
    axis_ = attributes.integer("axis", 1, rank - 1);

    std::vector<int64_t> shape(rank, kAny);
    shape[axis_] = channels_;
    inputs_ = {{"input", DType::kFloat, shape},
               {"directions", DType::kFloat, {channels_}},
               {"thresholds", DType::kFloat, {channels_}}};
    outputs_ = {{DType::kInt32, {}}};
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != axis_) outputs_[0].shape.push_back(Extent::of(0, axis));
    }
    outputs_[0].shape.push_back(words_for(channels_));
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { pack_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) pack_cuda(problem(inputs, outputs), launch);
  }

  PackProblem problem(Tensors inputs, Tensors outputs) const {
    return {.outer = inputs[0].size() / inputs[0].size(axis_),
            .channels = channels_,
            .pixels = int(inputs[0].size(axis_ + 1)),
            .input = inputs[0].as<float>(),
            .directions = inputs[1].as<float>(),
            .thresholds = inputs[2].as<float>(),
            .output = outputs[0].as<Word>()};
  }

  int channels_;
  int axis_;
};

const Registration<PackBits> kPackBits("PackBits", {{"channels", AttributeKind::kInt},
                                                    {"rank", AttributeKind::kInt},
                                                    {"axis", AttributeKind::kInt}});

}  // namespace
}  // namespace edge3d
