#include <cmath>
#include <numeric>

#include "runtime/feeding.h"
#include "runtime/libraries.h"
#include "runtime/session.h"

namespace edge3d {
namespace {

template <class Body>
Status guarded(const Body& body) {
  try {
    body();
    return {};
  } catch (const std::bad_alloc&) {
    return {"out of memory"};  // Short enough to need none.
  } catch (const std::exception& error) {
    return {error.what()};
  }
}

std::unique_ptr<Session> open_session(const Plan& plan, int threads) {
  if (plan.backend == "native") return open_native(plan, threads);
  if (plan.backend == "onnxruntime") return open_onnxruntime(plan, threads, false);
  require(plan.backend != "torch",
          "a torch plan runs only in Python. Build it with another --backend.");
  const auto open = gpu_library().function<decltype(edge3d_open_on_gpu)>("edge3d_open_on_gpu");
  return std::unique_ptr<Session>(open(plan, threads));
}

void list_boxes(Result& result) {
  const Output *boxes = result.find("boxes"), *scores = result.find("scores"),
               *labels = result.find("labels");
  const size_t rows = scores ? scores->floats.size() : 0;
  // Other people's detectors may give other types or shapes, which only `outputs` then holds.
  if (!boxes || !labels || rows == 0 || scores->shape.size() != 2 ||
      boxes->floats.size() != 7 * rows || element_count(labels->shape) != rows)
    return;
  result.boxes.reserve(rows);
  with_type(labels->type, "labels", [&]<class T>(T) {
    for (size_t row = 0; row < rows; ++row) {
      const float* box = &boxes->floats[7 * row];
      if (scores->floats[row] > 0) {
        result.boxes.push_back({row / scores->shape[1], box[0], box[1], box[2], box[3], box[4],
                                box[5], box[6], scores->floats[row], size_t(labels->as<T>()[row])});
      }
    }
  });
}

// Empty unless the first output has a row of scores for that cloud.
std::span<const float> class_scores(const Result& result, size_t cloud) {
  if (result.outputs.empty() || result.outputs[0].shape.size() != 2) return {};
  const std::span scores(result.outputs[0].floats);
  const size_t classes = result.outputs[0].shape[1];
  if (classes == 0 || cloud >= scores.size() / classes) return {};
  return scores.subspan(cloud * classes, classes);
}

}  // namespace

struct Engine::Loaded {
  Plan plan;
  std::unique_ptr<Session> session;
};

Engine::Engine() = default;
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Status Engine::open(const std::string& path, int threads) {
  return guarded([&] {
    require(1 <= threads && threads <= 1024, "threads must be from 1 to 1024");
    auto loaded = std::make_unique<Loaded>(Loaded{Plan::read(path), nullptr});
    loaded->session = open_session(loaded->plan, threads);
    loaded_ = std::move(loaded);
  });
}

const Plan& Engine::plan() const {
  static const Plan kNone{};
  return loaded_ ? loaded_->plan : kNone;
}

const std::vector<std::string>& Engine::labels() const { return plan().labels; }
const std::vector<Port>& Engine::inputs() const { return plan().inputs; }
const std::vector<Port>& Engine::outputs() const { return plan().outputs; }

// `feed` gives the tensor for a port, and may make it in that port's storage.
template <class Feed>
Status Engine::run_on(const Feed& feed, Result& result) const {
  result.boxes.clear();
  const Status status = guarded([&] {
    require(bool(loaded_), "no engine is open. Call open() first.");
    result.feeds_.resize(inputs().size());
    result.packed_.resize(inputs().size());
    for (size_t i = 0; const Port& port : inputs()) {
      result.feeds_[i] = feed(port, result.packed_[i]);
      check_input(port, result.feeds_[i++]);
    }
    result.outputs.resize(outputs().size());
    for (size_t i = 0; const Port& port : outputs()) {
      result.outputs[i].name = port.name;
      result.outputs[i++].type = port.type;
    }
    loaded_->session->run(result.feeds_, result.outputs);
    result.unknown_below_ = plan().unknown_below;
    if (plan().task == "detect") list_boxes(result);
  });
  // The last frame's answer must not pass for this one's.
  if (!status.ok()) result.outputs.clear();
  return status;
}

Status Engine::run(const Cloud* clouds, size_t count, Result& result) const {
  const auto feed = [&](const Port& port, Storage& storage) {
    require(clouds && count > 0, "the batch is empty. Skip this frame.");
    return from_clouds(port, {clouds, count}, storage);
  };
  return run_on(feed, result);
}

Status Engine::run_tensors(const NamedTensor* tensors, size_t count, Result& result) const {
  const std::span given(tensors, count);
  const auto feed = [&](const Port& port, Storage& storage) {
    // A misspelt name must not leave an input at its default.
    for (const NamedTensor& tensor : given) {
      require(std::ranges::count(inputs(), tensor.name, &Port::name), "the engine has no input ",
              tensor.name, ". See its inputs().");
    }
    return from_tensors(port, given, storage);
  };
  return run_on(feed, result);
}

const Output* Result::find(std::string_view name) const {
  const auto found = std::ranges::find(outputs, name, &Output::name);
  return found == outputs.end() ? nullptr : &*found;
}

int Result::best_class(size_t cloud) const {
  const auto scores = class_scores(*this, cloud);
  return scores.empty() ? -1 : int(std::ranges::max_element(scores) - scores.begin());
}

// The softmax, unless the model has already applied one. See edge3d/tasks/classify.py.
float Result::confidence(size_t cloud) const {
  const auto scores = class_scores(*this, cloud);
  if (scores.empty()) return 0;
  const auto [least, best] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(std::reduce(scores.begin(), scores.end()) - 1) <= 1e-3f) return best;
  float total = 0;
  for (const float score : scores) total += std::exp(score - best);
  return 1 / total;
}

}  // namespace edge3d
