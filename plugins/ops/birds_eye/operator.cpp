#include "core/error.h"
#include "ops/birds_eye/birds_eye.h"

namespace edge3d {
namespace {

enum class Output { kOccupancy, kBits };

class BirdsEye : public Operator {
 public:
  BirdsEye(const Attributes& attributes, Output output) : output_(output) {
    const std::vector<int> sizes = attributes.integers("shape", 1, 1 << 15);
    require(sizes.size() == 3, "shape must have 3 values");
    const std::vector<float> corner = attributes.reals("corner", 3, -1e30f, 1e30f);
    const auto side = [&](const char* name) { return attributes.real(name, 1e-30f, 1e30f); };
    const Xyz<int> shape = grid_.shape = {sizes[0], sizes[1], sizes[2]};
    require(double(shape.x) * shape.y * round_up(shape.z, kWordBits) <= 1 << 30,
            "a grid may have at most 2^30 cells");
    grid_.margin = attributes.integer("margin", 0, (lesser(shape.x, shape.y) - 1) / 2);
    grid_.corner = {corner[0], corner[1], corner[2]};
    grid_.cell = {side("cell"), side("cell"), side("slice_height")};

    inputs_ = {cloud_input("points")};
    const Extent batch = Extent::of(0, 0);
    if (output == Output::kBits) {
      outputs_ = {{DType::kInt32, {batch, shape.x, shape.y, grid_.words()}}};
    } else {
      outputs_ = {{DType::kFloat, {batch, shape.z, shape.x, shape.y}}};
    }
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa([&](auto isa) { birds_eye_cpu<isa>(problem(inputs, outputs), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) birds_eye_cuda(problem(inputs, outputs), launch);
  }

  BirdsEyeProblem problem(Tensors inputs, Tensors outputs) const {
    BirdsEyeProblem problem = grid_;
    problem.batch = int(inputs[0].shape[0]);
    problem.count = int(inputs[0].shape[1]);
    problem.points = inputs[0].as<Point>();
    if (output_ == Output::kBits) {
      problem.bits = outputs[0].as<Word>();
    } else {
      problem.occupancy = outputs[0].as<float>();
    }
    return problem;
  }

  BirdsEyeProblem grid_{};
  Output output_;
};

using enum AttributeKind;
const std::vector<AttributeSpec> kAttributes{{"corner", kFloats},
                                             {"shape", kInts},
                                             {"cell", kFloat},
                                             {"slice_height", kFloat},
                                             {"margin", kInt}};
const Registration<BirdsEye, Output::kOccupancy> kBirdsEye("BirdsEye", kAttributes);
const Registration<BirdsEye, Output::kBits> kBirdsEyeBits("BirdsEyeBits", kAttributes);

}  // namespace
}  // namespace edge3d
