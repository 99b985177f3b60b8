#include "native/ops/items.h"

namespace edge3d {
namespace {

// The same values in items of another shape. A program runs it only to fill one of its outputs.
class ItemView : public ItemOperator {
 public:
  explicit ItemView(const Attributes& given) : ItemOperator(given) {
    const int64_t before = sizes_[0];
    require(has_types({output_type()}) && greater(before, size_) % lesser(before, size_) == 0,
            "a view keeps its type, and splits or merges whole items");
    outputs_[0].shape[0] =
        Extent::of(0, 0, 0, ceil_div(size_, before)).times(ceil_div(before, size_));
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads&) const override {
    std::memcpy(outputs[0].data, inputs[0].data, inputs[0].size() * size_of(inputs[0].type));
  }
};

// Each input's item is `rows` rows, and each of the output's has those rows side by side.
class ItemJoin : public ItemOperator {
 public:
  explicit ItemJoin(const Attributes& given)
      : ItemOperator(given), rows_(given.integer("rows", 1, kMaxItemValues)) {
    int64_t total = 0;
    for (size_t i = 0; i < sizes_.size(); total += sizes_[i++]) {
      require(inputs_[i].type == output_type() && sizes_[i] % rows_ == 0,
              "the inputs must have the output's type and rows");
    }
    require(total == size_, "the inputs must fill the output");
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads&) const override {
    with_element(output_type(), [&]<class T>(T) {
      T* target = outputs[0].as<T>();
      for (int64_t row = 0; row < outputs[0].shape[0] * rows_; ++row) {
        for (size_t i = 0; i < inputs.size(); ++i) {
          const int width = sizes_[i] / rows_;
          const T* source = item_of<T>(inputs[i], row / rows_) + row % rows_ * width;
          target = std::copy_n(source, width, target);
        }
      }
    });
  }

  int rows_;
};

// The rows of the first input's item that the second's names.
class ItemGather : public ItemOperator {
 public:
  explicit ItemGather(const Attributes& given) : ItemOperator(given) {
    require(has_types({output_type(), DType::kInt64}) && size_ % sizes_[1] == 0 &&
                sizes_[0] % (size_ / sizes_[1]) == 0,
            "it takes rows and int64 indices, and gives a row for each index");
  }

 private:
  void run_cpu(Tensors inputs, Tensors outputs, const Threads&) const override {
    const int width = int(size_ / sizes_[1]), rows = sizes_[0] / width;
    with_element(output_type(), [&]<class T>(T) {
      T* target = outputs[0].as<T>();
      for (int64_t item = 0; item < outputs[0].shape[0]; ++item) {
        const T* table = item_of<T>(inputs[0], item);
        for (const int64_t index : std::span(item_of<int64_t>(inputs[1], item), sizes_[1]))
          target = std::copy_n(table + safe_index(index, rows) * width, width, target);
      }
    });
  }
};

const Registration<ItemView> kView("ItemView", ItemOperator::attributes_with({}));
const Registration<ItemJoin> kJoin("ItemJoin",
                                   ItemOperator::attributes_with({{"rows", AttributeKind::kInt}}));
const Registration<ItemGather> kGather("ItemGather", ItemOperator::attributes_with({}));

}  // namespace
}  // namespace edge3d
