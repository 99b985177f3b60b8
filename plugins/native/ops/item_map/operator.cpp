#include <array>
#include <cmath>

#include "native/ops/items.h"

namespace edge3d {
namespace {

// A function of up to three operands, each read from `starts` at its own `strides`, as NumPy reads
// a view. So it also slices, transposes and broadcasts. The operands follow the first input, which
// only says how many items there are.
class ItemMap : public ItemOperator {
 public:
  explicit ItemMap(const Attributes& given)
      : ItemOperator(given),
        function_(Function(given.integer("function", kCopy, kSelect))),
        operands_(function_ == kSelect ? 3
                  : function_ >= kAdd  ? 2
                                       : 1),
        starts_(given.integers_or("starts", operands_, 0, 0, kMaxItemValues)) {
    require(int(inputs_.size()) == 1 + operands_, "this function has ", operands_, " operands");
    check_types();
    read_axes(given.integers_or("strides", operands_ * shape_.size(), 0, 0, kMaxItemValues));
  }

 private:
  // As in edge3d/compiler/passes/canonical/item_kernels.py.
  enum Function {
    kCopy,  // To the output's type.
    kIsNan,
    kIsInfinite,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMaximum,  // The first, if either is NaN.
    kIsGreater,
    kSelect,  // The second, unless the first is 0.
  };

  struct Axis {
    int size;
    std::array<int64_t, 3> strides;
  };

  void check_types() const {
    const DType floats = DType::kFloat, values = function_ == kSelect ? output_type() : floats;
    bool fits = output_type() == values && inputs_[1].type == floats;
    for (int i = 2; i <= operands_; ++i) fits &= inputs_[i].type == values;
    // No float is made an integer, since one out of range would have no value.
    if (function_ == kCopy) fits = output_type() == floats || inputs_[1].type != floats;
    require(fits, "this function does not take or give these types");
  }

  // Merges neighbouring axes where every operand allows.
  void read_axes(const std::vector<int>& strides) {
    axes_ = {{1, {}}};
    for (size_t a = 0; a < shape_.size(); ++a) {
      Axis axis{shape_[a], {}};
      bool follows_on = true;
      for (int i = 0; i < operands_; ++i) {
        axis.strides[i] = strides[i * shape_.size() + a];
        follows_on &= axes_.back().strides[i] == axis.strides[i] * axis.size;
      }
      if (axis.size == 1) continue;
      if (follows_on || axes_.back().size == 1) {
        axes_.back() = {axes_.back().size * axis.size, axis.strides};
      } else {
        axes_.push_back(axis);
      }
    }
    for (int i = 0; i < operands_; ++i) {
      int64_t last = starts_[i];
      for (const Axis& axis : axes_) last += (axis.size - 1) * axis.strides[i];
      require(last < sizes_[1 + i], "operand ", i, " would be read past its end");
    }
  }

  template <class A, class B, class Result, class Apply>
  Result* walk(const Axis* axis, const A* a, const B* b, const B* c, Result* target,
               Apply apply) const {
    const auto [size, strides] = *axis;
    if (axis == &axes_.back()) {
      for (int i = 0; i < size; ++i)
        target[i] = Result(apply(a[i * strides[0]], b[i * strides[1]], c[i * strides[2]]));
      return target + size;
    }
    for (int i = 0; i < size; ++i) {
      target =
          walk(axis + 1, a + i * strides[0], b + i * strides[1], c + i * strides[2], target, apply);
    }
    return target;
  }

  // An operand that the function lacks is the first one again, and is not used.
  template <class A, class B, class Result, class Apply>
  void map(Tensors inputs, const Tensor& output, Apply apply) const {
    const int b = operands_ > 1, c = operands_ > 2 ? 2 : 0;
    for (int64_t item = 0; item < output.shape[0]; ++item) {
      walk(axes_.data(), item_of<A>(inputs[1], item) + starts_[0],
           item_of<B>(inputs[1 + b], item) + starts_[b],
           item_of<B>(inputs[1 + c], item) + starts_[c], item_of<Result>(output, item), apply);
    }
  }

  void run_cpu(Tensors inputs, Tensors outputs, const Threads&) const override {
    const auto on_floats = [&](auto apply) { map<float, float, float>(inputs, outputs[0], apply); };
    switch (function_) {
      case kCopy:
        return with_element(inputs[1].type, [&]<class From>(From) {
          with_element(output_type(), [&]<class To>(To) {
            map<From, From, To>(inputs, outputs[0], [](From a, From, From) { return a; });
          });
        });
      case kIsNan:
        return on_floats([](float a, float, float) { return std::isnan(a); });
      case kIsInfinite:
        return on_floats([](float a, float, float) { return std::isinf(a); });
      case kAdd:
        return on_floats([](float a, float b, float) { return a + b; });
      case kSubtract:
        return on_floats([](float a, float b, float) { return a - b; });
      case kMultiply:
        return on_floats([](float a, float b, float) { return a * b; });
      case kDivide:
        return on_floats([](float a, float b, float) { return a / b; });
      case kMaximum:
        return on_floats([](float a, float b, float) { return greater(b, a); });
      case kIsGreater:
        return on_floats([](float a, float b, float) { return a > b; });
      case kSelect:
        return with_element(output_type(), [&]<class T>(T) {
          map<float, T, T>(inputs, outputs[0], [](float a, T b, T c) { return a != 0 ? b : c; });
        });
    }
  }

  Function function_;
  int operands_;
  std::vector<int> starts_;
  std::vector<Axis> axes_;
};

using enum AttributeKind;
const Registration<ItemMap> kMap("ItemMap", ItemOperator::attributes_with({{"function", kInt},
                                                                           {"starts", kInts},
                                                                           {"strides", kInts}}));

}  // namespace
}  // namespace edge3d
