#include "ops/binary_conv/binary_layer.h"
#include "ops/binary_conv/geometry.h"
#include "ops/prepare_object/prepare_object.h"

namespace edge3d {
namespace {

enum class Ending { kSamples, kFirstLayer };

// Its stages' attributes have different names, so each takes its own from among them all.
class PrepareObject : public Sequence {
 public:
  PrepareObject(const Attributes& given, Ending ending) {
    fixed_.strays.most = given.integer_or("most", 0, 1, kMostStrays);
    fixed_.turns = given.integer_or("turns", 0, 1, 4);
    if (fixed_.strays.most) append("DropStrays", given);
    if (fixed_.turns) append("AlignHeading", given);
    if (ending == Ending::kSamples) {
      append("Normalize", given);
      append("Downsample", given);
      fixed_.samples = given.integer("samples", 1, kMaxPoints);
      return;
    }
    append("VoxelizeBits", given);
    fixed_.grid.size = given.integer("size", 3, 1024);
    fixed_.grid.cell = given.real("cell", 0, 1e30f);
    require(given.integer("grid_width", 3, 1024) == fixed_.grid.size, "grid_width must equal size");
    append("PackedConv", given);
  }

 private:
  size_t run_together(Stages stages, const CudaLaunch& launch) const override {
    PrepareObjectProblem problem = fixed_;
    const Tensor& points = stages.front().inputs[0];
    problem.strays.batch = int(points.shape[0]);
    problem.strays.count = int(points.shape[1]);
    problem.strays.points = points.as<Point>();
    const Stage &last = stages.back(), &before = stages[stages.size() - 2];
    if (problem.samples) {
      problem.clouds = before.output.as<Point>();
      problem.kept = last.output.as<Point>();
    } else {
      problem.clouds = before.inputs[0].as<Point>();
      problem.grid.bits = before.output.as<Word>();
      problem.first_layer = BinaryLayer::problem_of(last);
    }
    StagesDone done = StagesDone::kNone;
    if constexpr (kWithCuda) done = prepare_object_cuda(problem, launch);
    return done == StagesDone::kNone ? 0 : stages.size() - (done == StagesDone::kAllButLast);
  }

  PrepareObjectProblem fixed_{};
};

using enum AttributeKind;
const Registration<PrepareObject, Ending::kSamples> kSample("SampleObject", {{"most", kInt},
                                                                             {"turns", kInt},
                                                                             {"samples", kInt}});
const Registration<PrepareObject, Ending::kFirstLayer> kConvolve(
    "ConvolveObject", WindowGeometry::attributes_with({{"most", kInt},
                                                       {"turns", kInt},
                                                       {"size", kInt},
                                                       {"cell", kFloat},
                                                       {"channels", kInt},
                                                       {"out_channels", kInt},
                                                       {"grid_width", kInt}}));

}  // namespace
}  // namespace edge3d
