#include "core/error.h"
#include "ops/find_peaks/find_peaks.h"

namespace edge3d {
namespace {

class FindPeaks : public Operator {
 public:
  explicit FindPeaks(const Attributes& attributes)
      : heat_maps_(attributes.integer("heat_maps", 1, 1 << 16)),
        radius_(attributes.integer("radius", 0, 1)),
        k_(attributes.integer("k", 1, kMaxPeaks)),
        floor_(attributes.real("floor", -1e18f, 1e18f)) {
    inputs_ = {{"maps", DType::kFloat, {kAny, kAny, kAny, kAny}}};
    outputs_ = {{DType::kFloat, {Extent::of(0, 0), k_}},
                {DType::kInt64, {Extent::of(0, 0), k_, 3}},
                {DType::kFloat, {Extent::of(0, 0), k_, Extent::of(0, 1)}}};
  }

 private:
  void check(Tensors inputs) const override {
    require(inputs[0].shape[1] >= heat_maps_, "maps has fewer channels than heat_maps");
    require(inputs[0].size(1) > 0 && inputs[0].size(1) <= 1 << 30,
            "maps must have from 1 to 2^30 values for each item");
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda)
      return find_peaks_cuda_workspace(inputs[0].shape[0], heat_maps_ * inputs[0].size(2));
    return 0;
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { find_peaks_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) find_peaks_cuda(problem(inputs, outputs), launch);
  }

  FindPeaksProblem problem(Tensors inputs, Tensors outputs) const {
    const int64_t* shape = inputs[0].shape;
    return {.maps = inputs[0].as<float>(),
            .heights = outputs[0].as<float>(),
            .places = outputs[1].as<int64_t>(),
            .features = outputs[2].as<float>(),
            .batch = int(shape[0]),
            .channels = int(shape[1]),
            .rows = int(shape[2]),
            .columns = int(shape[3]),
            .heat_maps = heat_maps_,
            .radius = radius_,
            .k = k_,
            .floor = floor_};
  }

  int heat_maps_, radius_, k_;
  float floor_;
};

const Registration<FindPeaks> kFindPeaks("FindPeaks", {{"heat_maps", AttributeKind::kInt},
                                                       {"radius", AttributeKind::kInt},
                                                       {"k", AttributeKind::kInt},
                                                       {"floor", AttributeKind::kFloat}});

}  // namespace
}  // namespace edge3d
