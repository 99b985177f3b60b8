#include "native/ops/items.h"

namespace edge3d {
namespace {

// Along one axis, whose values are `step` apart: their sum, or with an int64 output the place of
// the first of the greatest.
class ItemReduce : public ItemOperator {
 public:
  explicit ItemReduce(const Attributes& given)
      : ItemOperator(given), step_(given.integer("step", 1, kMaxItemValues)) {
    require(has_types({DType::kFloat}) && output_type() != DType::kInt32 &&
                sizes_[0] % size_ == 0 && size_ % step_ == 0,
            "it takes floats, and gives a float or an int64 for each line of them");
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads&) const override {
    const int64_t length = sizes_[0] / size_, count = outputs[0].size();
    for (int64_t i = 0; i < count; ++i) {
      const float* line = inputs[0].as<float>() + i / step_ * step_ * length + i % step_;
      float sum = line[0];
      int64_t best = 0;
      for (int64_t n = 1; n < length; ++n) {
        sum += line[n * step_];
        if (line[n * step_] > line[best * step_]) best = n;
      }
      if (output_type() == DType::kFloat) {
        outputs[0].as<float>()[i] = sum;
      } else {
        outputs[0].as<int64_t>()[i] = best;
      }
    }
  }

  int step_;
};

const Registration<ItemReduce> kReduce(
    "ItemReduce", ItemOperator::attributes_with({{"step", AttributeKind::kInt}}));

}  // namespace
}  // namespace edge3d
