#include "ops/binary_conv/binary_layer.h"
#include "ops/binary_conv/geometry.h"
#include "ops/packed_head/packed_head.h"

namespace edge3d {
namespace {

class PackedHead : public Sequence {
 public:
  explicit PackedHead(const Attributes& given) {
    const std::vector<int> widths = given.integers("widths", 1, kMaxChannels);
    require(1 <= widths.size() && widths.size() <= kMaxHeadLayers, "widths must have from 1 to ",
            kMaxHeadLayers, " values");
    const bool gives_values = given.integer("gives_values", 0, 1);
    Attributes layer = given;
    for (size_t i = 0; i < widths.size(); ++i) {
      layer.set_ints("row_axes", {1});
      layer.set_ints("out_channels", {widths[i]});
      append(gives_values && i + 1 == widths.size() ? "PackedLinearFloat" : "PackedLinear", layer);
      layer = {};
      layer.set_ints("channels", {widths[i]});
    }
  }

 private:
  size_t run_together(Stages stages, const CudaLaunch& launch) const override {
    PackedHeadProblem problem{};
    for (const Stage& stage : stages)
      problem.layers[problem.layer_count++] = BinaryLayer::problem_of(stage);
    if constexpr (kWithCuda) return packed_head_cuda(problem, launch) ? stages.size() : 0;
    return 0;
  }
};

using enum AttributeKind;
const Registration<PackedHead> kPackedHead("PackedHead", {{"channels", kInt},
                                                          {"flatten", kInts},
                                                          {"widths", kInts},
                                                          {"gives_values", kInt}});

}  // namespace
}  // namespace edge3d
