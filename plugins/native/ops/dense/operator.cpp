#include "native/ops/dense/dense.h"
#include "native/ops/items.h"

namespace edge3d {
namespace {

// Takes rows, weights and a bias. The weights are one matrix for the whole batch, or several for
// each item, which share its rows out evenly.
class Dense : public ItemOperator {
 public:
  explicit Dense(const Attributes& given) : ItemOperator(given) {
    const DType floats = DType::kFloat;
    require(has_types({floats, floats, floats}) && output_type() == floats && !shape_.empty(),
            "it takes three float inputs, and gives rows of floats");
    layer_.out_channels = shape_.back();
    layer_.rows = size_ / layer_.out_channels;
    layer_.channels = int(ceil_div<int64_t>(sizes_[0], layer_.rows));
    layer_.floor = given.integer("relu", 0, 1) ? 0 : -kInfinity;
    const int64_t padded = round_up(layer_.out_channels, DenseProblem::kPanel);
    layer_.groups = sizes_[1] / (padded * layer_.channels);
    require(sizes_[0] == layer_.rows * layer_.channels && sizes_[2] == padded &&
                sizes_[1] == layer_.groups * padded * layer_.channels &&
                layer_.rows % layer_.groups == 0,
            "the weights or the bias do not fit the rows");
    layer_.rows /= layer_.groups;
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads& threads) const override {
    const int64_t batch = outputs[0].shape[0];
    const bool is_shared = layer_.groups == 1 && inputs[1].shape[0] == 1;
    for (int64_t item = 0; item < (is_shared ? 1 : batch); ++item) {
      DenseProblem problem = layer_;
      problem.rows *= is_shared ? batch : 1;
      problem.input = item_of<float>(inputs[0], item);
      problem.weights = item_of<float>(inputs[1], item);
      problem.bias = inputs[2].as<float>();
      problem.output = item_of<float>(outputs[0], item);
      with_active_isa([&](auto isa) { dense_cpu<isa>(problem, threads); });
    }
  }

  DenseProblem layer_{};
};

const Registration<Dense> kDense("Dense",
                                 ItemOperator::attributes_with({{"relu", AttributeKind::kInt}}));

}  // namespace
}  // namespace edge3d
