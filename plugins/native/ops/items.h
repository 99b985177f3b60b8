// These operators stand in for the few standard ones that lie between edge3d's own. Each works on
// the items of a batch, whose shape is fixed. A truth value is a float, 0 or 1.
#pragma once

#include <algorithm>

#include "core/cpu_operator.h"

namespace edge3d {

constexpr int kMaxItemValues = 1 << 30;

// Calls use(T{}) with the C++ type.
template <class Use>
void with_element(DType type, const Use& use) {
  type == DType::kFloat ? use(float{}) : type == DType::kInt32 ? use(int32_t{}) : use(int64_t{});
}

class ItemOperator : public CpuOperator {
 public:
  // These, and `others`.
  static std::vector<AttributeSpec> attributes_with(std::vector<AttributeSpec> others) {
    for (const char* name : {"types", "ranks", "sizes", "shape"})
      others.push_back({name, AttributeKind::kInts});
    return others;
  }

 protected:
  // `types` are the inputs' and then the output's. `ranks` are the inputs', and `sizes` count the
  // values in their items. `shape` is that of the output's item.
  explicit ItemOperator(const Attributes& given)
      : sizes_(given.integers("sizes", 1, kMaxItemValues)),
        shape_(given.integers("shape", 1, kMaxItemValues)) {
    const size_t count = sizes_.size();
    const std::vector<int> types = given.integers_or("types", count + 1, 1, 1, 7);
    const std::vector<int> ranks = given.integers_or("ranks", count, 2, 1, kMaxRank);
    require(1 <= count && count <= kMaxTensors && shape_.size() < kMaxRank,
            "there are no inputs, or too many inputs or axes");
    for (const int type : types) require(type == 1 || type >= 6, "there is no type ", type);
    for (size_t i = 0; i < count; ++i)
      inputs_.push_back({"an input", DType(types[i]), std::vector<int64_t>(ranks[i], kAny)});
    outputs_ = {{DType(types[count]), {Extent::of(0, 0)}}};
    for (const int size : shape_) {
      outputs_[0].shape.push_back(size);
      require((size_ *= size) <= kMaxItemValues, "the output is too large");
    }
  }

  // The first input has every item. Another may have one, which serves for all.
  void check(Tensors inputs) const final {
    for (size_t i = 0; i < inputs.size(); ++i) {
      require(inputs[i].size(1) == sizes_[i], "an input's items must have ", sizes_[i], " values");
      if (inputs[i].shape[0] != 1) require_same_size(inputs, 0, {0, int(i)}, "batch size");
    }
    require(inputs[0].shape[0] % outputs_[0].shape[0].divide == 0,
            "the batch must be a multiple of ", outputs_[0].shape[0].divide);
  }

  template <class T>
  static T* item_of(const Tensor& tensor, int64_t item) {
    return tensor.as<T>() + (tensor.shape[0] == 1 ? 0 : item * tensor.size(1));
  }

  bool has_types(std::initializer_list<DType> wanted) const {
    return std::ranges::equal(inputs_, wanted, {}, &InputSpec::type);
  }
  DType output_type() const { return outputs_[0].type; }

  const std::vector<int> sizes_, shape_;
  int64_t size_ = 1;  // Values in an item of the output.
};

}  // namespace edge3d
