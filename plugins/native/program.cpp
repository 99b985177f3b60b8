#include "native/program.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <numeric>

#include "native/plan_reader.h"

namespace edge3d {
namespace {

constexpr std::string_view kMagic = "edge3d-native\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kAlignment = 64;
constexpr double kMaxValues = 0x1p40;

size_t bytes_of(const Tensor& tensor) {
  double values = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) values *= double(tensor.shape[axis]);
  require(values <= kMaxValues, "a tensor is too large");
  return size_t(values) * size_of(tensor.type);
}

Tensor read_tensor(PlanReader& reader) {
  Tensor tensor{nullptr, reader.number<DType>()};
  const auto shape = reader.list<uint32_t>();
  PlanReader::expect(shape.size() <= kMaxRank);
  tensor.rank = int(shape.size());
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

Attributes read_attributes(PlanReader& reader, const OperatorEntry& entry) {
  Attributes attributes;
  for (uint32_t left = reader.number(); left > 0; --left) {
    const std::string name(reader.text());
    require(std::ranges::count(entry.attributes, name, &AttributeSpec::name), entry.name,
            " has no attribute named ", name, " in this version of edge3d");
    if (reader.number<DType>() == DType::kFloat) {
      attributes.set_floats(name, reader.list<float>());
    } else {
      attributes.set_ints(name, reader.list<int64_t, int32_t>());
    }
  }
  return attributes;
}

}  // namespace

Program::Program(std::string_view plan, int threads) : pool_(threads) {
  char* copy = plan_.reserve(plan.size());
  std::ranges::copy(plan, copy);
  PlanReader reader({copy, plan.size()});
  reader.expect(reader.bytes(kMagic.size()) == kMagic);
  require(reader.number() == kVersion, "the plan was built by a newer edge3d");

  input_count_ = reader.number();
  while (values_.size() < input_count_) values_.push_back(read_tensor(reader));
  for (uint32_t left = reader.number(); left > 0; --left) {
    Tensor& constant = values_.emplace_back(read_tensor(reader));
    constant.data = const_cast<char*>(reader.bytes(bytes_of(constant), kAlignment).data());
  }
  const int first_made = int(values_.size());
  for (uint32_t left = reader.number(); left > 0; --left) read_step(reader);
  for (const int output : reader.list<int>()) {
    reader.expect(first_made <= output && output < int(values_.size()) &&
                  !std::ranges::count(outputs_, output));
    outputs_.push_back(output);
  }
  share_buffers();
}

void Program::read_step(PlanReader& reader) {
  Step& step = steps_.emplace_back();
  step.name = reader.text();
  const OperatorEntry& entry = find_operator(reader.text());
  step.kind = entry.name;
  step.op = entry.create(read_attributes(reader, entry));
  step.inputs = reader.list<int>();
  step.first_output = int(values_.size());
  reader.expect(step.inputs.size() <= kMaxTensors);
  for (const int input : step.inputs) reader.expect(0 <= input && input < step.first_output);
  step.op->check_counts(step.inputs.size(), step.op->outputs().size());
  values_.resize(values_.size() + step.op->outputs().size());
}

// Values that are never alive together share a buffer. The last one freed is still in the cache.
void Program::share_buffers() {
  const auto is_output = [&](int value) { return std::ranges::count(outputs_, value) > 0; };
  std::vector<int> owners(values_.size());
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<const Step*> last_users(values_.size());
  for (Step& step : steps_) {
    step.is_view = step.kind == std::string_view("ItemView") && !is_output(step.first_output);
    if (step.is_view) owners[step.first_output] = owners[step.inputs[0]];
    for (const int input : step.inputs) last_users[owners[input]] = &step;
  }

  buffers_.assign(values_.size(), kElsewhere);
  std::vector<int> alive, free;
  for (const Step& step : steps_) {
    for (size_t i = 0; i < step.op->outputs().size() && !step.is_view; ++i) {
      const int value = step.first_output + int(i);
      if (is_output(value)) continue;
      if (free.empty()) free.push_back(buffer_count_++);
      buffers_[value] = free.back();
      free.pop_back();
      alive.push_back(value);
    }
    std::erase_if(alive, [&](int value) {
      const bool is_done = !last_users[value] || last_users[value] == &step;
      if (is_done) free.push_back(buffers_[value]);
      return is_done;
    });
  }
}

Program::Run::Run(const Program& program) : program_(program) {
  thread_local Scratch<Tensor> scratch;
  values_ = scratch.reserve(program.values_.size());
  std::ranges::uninitialized_copy(program.values_, std::span(values_, program.values_.size()));
}

void Program::Run::find_shapes() const {
  Tensor room[kMaxTensors];
  for (const Step& step : program_.steps_)
    step.op->infer(inputs_of(step, room), {values_ + step.first_output, step.op->outputs().size()});
}

Tensors Program::Run::inputs_of(const Step& step, Tensor* room) const {
  std::ranges::transform(step.inputs, room, [&](int value) { return values_[value]; });
  return {room, step.inputs.size()};
}

void Program::Run::place_values() const {
  const std::vector<int>& buffers = program_.buffers_;
  thread_local std::vector<size_t> starts;
  starts.assign(program_.buffer_count_ + 1, 0);
  for (size_t value = 0; value < buffers.size(); ++value) {
    if (buffers[value] == kElsewhere) continue;
    size_t& size = starts[buffers[value] + 1];
    size = greater(size, round_up(bytes_of(values_[value]), kAlignment));
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  thread_local Scratch<char> scratch;
  char* memory = scratch.reserve(starts.back());
  for (size_t value = 0; value < buffers.size(); ++value) {
    if (buffers[value] != kElsewhere) values_[value].data = memory + starts[buffers[value]];
  }
}

void Program::Run::finish(double* seconds) const {
  using Clock = std::chrono::steady_clock;
  place_values();
  Tensor room[kMaxTensors];
  for (const Step& step : program_.steps_) {
    const auto start = seconds ? Clock::now() : Clock::time_point();
    Tensor* outputs = values_ + step.first_output;
    if (step.is_view) {
      outputs->data = values_[step.inputs[0]].data;
    } else {
      step.op->run(inputs_of(step, room), {outputs, step.op->outputs().size()}, program_.pool_);
    }
    if (seconds) *seconds++ += std::chrono::duration<double>(Clock::now() - start).count();
  }
}

}  // namespace edge3d
