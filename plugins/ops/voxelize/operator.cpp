#include "core/error.h"
#include "ops/voxelize/voxelize.h"

namespace edge3d {
namespace {

enum class Output { kOccupancy, kBits };

class Voxelize : public Operator {
 public:
  Voxelize(const Attributes& attributes, Output output)
      : size_(attributes.integer("size", 3, 1024)),
        cell_(attributes.real("cell", 0, 1e30f)),
        output_(output) {
    require(cell_ == 0 || cell_ >= 1e-30f, "cell is too small");
    inputs_ = {cloud_input("points")};
    const Extent batch = Extent::of(0, 0);
    if (output == Output::kBits) {
      outputs_ = {{DType::kInt32, {batch, size_, size_, words_for(size_)}}};
    } else {
      outputs_ = {{DType::kFloat, {batch, 1, size_, size_, size_}}};
    }
  }

  size_t cuda_workspace([[maybe_unused]] Tensors inputs) const override {
    if constexpr (kWithCuda) return voxelize_cuda_workspace(inputs[0].shape[0], inputs[0].shape[1]);
    return 0;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa(
        [&](auto isa) { voxelize_cpu<isa>(problem(inputs, outputs[0].data), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) voxelize_cuda(problem(inputs, outputs[0].data), launch);
  }

  VoxelizeProblem problem(Tensors inputs, void* output) const {
    const bool packed = output_ == Output::kBits;
    return {.batch = int(inputs[0].shape[0]),
            .count = int(inputs[0].shape[1]),
            .size = size_,
            .cell = cell_,
            .points = inputs[0].as<Point>(),
            .occupancy = packed ? nullptr : static_cast<float*>(output),
            .bits = packed ? static_cast<Word*>(output) : nullptr};
  }

  int size_;
  float cell_;
  Output output_;
};

const std::vector<AttributeSpec> kAttributes{{"size", AttributeKind::kInt},
                                             {"cell", AttributeKind::kFloat}};
const Registration<Voxelize, Output::kOccupancy> kVoxelize("Voxelize", kAttributes);
const Registration<Voxelize, Output::kBits> kVoxelizeBits("VoxelizeBits", kAttributes);

}  // namespace
}  // namespace edge3d
