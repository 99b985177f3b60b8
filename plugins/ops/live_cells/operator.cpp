#include <algorithm>

#include "ops/binary_conv/geometry.h"
#include "ops/live_cells/live_cells.h"

namespace edge3d {

void require_same_map(const Tensor& tensor, int first_axis, int64_t batch,
                      std::span<const int64_t> sizes, const char* name) {
  require(
      tensor.shape[0] == batch && std::equal(sizes.begin(), sizes.end(), tensor.shape + first_axis),
      name, " must have the batch and the spatial size of the output");
}

namespace {

class LiveCells : public Operator {
 public:
  explicit LiveCells(const Attributes& attributes) : geometry_(attributes, fixed_.axes) {
    require(!geometry_.is_pooled(), "live cells take no pool");
    fixed_.words = attributes.integer("words", 0, kMaxChannels / kWordBits);
    fixed_.padding_is_live = attributes.integer("padding_is_live", 0, 1);
    const int rank = geometry_.rank();
    inputs_ = {fixed_.words
                   ? InputSpec{"input", DType::kInt32, channel_last_shape(rank, fixed_.words)}
                   : live_input("input", rank)};
    std::vector<Extent> shape = geometry_.output_shape(first_axis());
    shape.insert(shape.begin() + 1, 2);
    outputs_ = {{DType::kInt32, std::move(shape)}};
  }

  size_t cuda_workspace(Tensors inputs) const override {
    const LiveCellsProblem sized = problem(inputs[0], nullptr);
    return sizeof(int) * sized.batch * ceil_div(sized.outputs(), kCellsPerCudaBlock);
  }

 private:
  int first_axis() const { return fixed_.words ? 1 : 2; }

  void check(Tensors inputs) const override {
    geometry_.check_sizes(inputs[0].shape + first_axis(), fixed_.pixel_words());
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    with_active_isa(
        [&](auto isa) { live_cells_cpu<isa>(problem(inputs[0], outputs[0].data), threads); });
  }

  void run_cuda(Tensors inputs, Tensors outputs, const CudaLaunch& launch) const override {
    if constexpr (kWithCuda) live_cells_cuda(problem(inputs[0], outputs[0].data), launch);
  }

  LiveCellsProblem problem(const Tensor& input, void* output) const {
    LiveCellsProblem problem = fixed_;
    problem.batch = int(input.shape[0]);
    geometry_.measure(input.shape + first_axis(), problem.axes);
    problem.input = input.as<Word>();
    problem.output = static_cast<int32_t*>(output);
    return problem;
  }

  LiveCellsProblem fixed_{};
  WindowGeometry geometry_;
};

const Registration<LiveCells> kLiveCells(
    "LiveCells", WindowGeometry::attributes_with({{"words", AttributeKind::kInt},
                                                  {"padding_is_live", AttributeKind::kInt}}));

}  // namespace
}  // namespace edge3d
