#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/object_checks.h"
#include "core/operator.h"
#include "core/points.h"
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

std::unique_ptr<Session> open_session(const Plan& plan, [[maybe_unused]] int threads) {
#ifdef EDGE3D_WITH_ONNXRUNTIME
  if (plan.backend == "onnxruntime") return open_onnxruntime(plan, threads);
#endif
#ifdef EDGE3D_WITH_TENSORRT
  if (plan.backend == "tensorrt") return open_tensorrt(plan);
#endif
  fail(
      "this library cannot run the ", plan.backend,
      " back end. It takes onnxruntime and tensorrt plans, where it was compiled with their SDKs.");
}

void check_ports(const Plan& plan) {
  const auto takes_points = [](const Port& port) {
    return port.dtype == "float32" && port.shape.size() == 3 &&
           ((port.layout == "BNC" && port.shape[2] == 3) ||
            (port.layout == "BCN" && port.shape[1] == 3));
  };
  require(plan.inputs.size() == 1 && takes_points(plan.inputs[0]),
          "edge3d::Engine runs models of one cloud. Load this plan in TensorRT or ONNX Runtime "
          "itself.");
  for (const Port& port : plan.outputs) {
    require(port.dtype == "float32" || port.dtype == "int64", port.name,
            " must be float32 or int64");
  }
}

// Copies a cloud's points, `point_step` floats apart with their coordinates `axis_step` apart, and
// fills up to `count` with absent ones. Returns how many are present.
size_t pack(const Cloud& cloud, size_t count, size_t point_step, size_t axis_step, float* target) {
  size_t present = 0;
  for (size_t i = 0; i < count; ++i, target += point_step) {
    Point p{kNaN, kNaN, kNaN};
    if (i < cloud.count)
      std::memcpy(&p, static_cast<const char*>(cloud.xyz) + i * cloud.stride, sizeof p);
    target[0] = p.x, target[axis_step] = p.y, target[2 * axis_step] = p.z;
    present += is_present(p);
  }
  return present;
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
    check_ports(loaded->plan);
    loaded->session = open_session(loaded->plan, threads);
    loaded_ = std::move(loaded);
  });
}

const std::vector<std::string>& Engine::labels() const {
  static const std::vector<std::string> kNone;
  return loaded_ ? loaded_->plan.labels : kNone;
}

Status Engine::run(const Cloud* clouds, size_t count, Result& result) const {
  const Status status = guarded([&] {
    require(bool(loaded_), "no engine is open. Call open() first.");
    require(clouds && count > 0, "the batch is empty. Skip this frame.");
    const Plan& plan = loaded_->plan;
    size_t points = 0;
    for (const Cloud& cloud : std::span(clouds, count)) {
      require(cloud.xyz && cloud.count > 0, "a cloud is empty. Leave it out.");
      require(cloud.count <= kMaxPoints, "a cloud may have at most ", kMaxPoints, " points");
      require(cloud.stride >= sizeof(Point), "a cloud's stride is in bytes, and at least 12");
      require(plan.inputs[0].absent_rows_safe || cloud.count == clouds->count,
              "this model takes no absent points, so a batch's clouds must be of one size");
      points = std::max(points, cloud.count);
    }

    const bool is_channel_last = plan.inputs[0].layout == "BNC";
    result.input_.resize(count * points * 3);
    for (size_t i = 0; i < count; ++i) {
      float* target = result.input_.data() + i * points * 3;
      const size_t present = is_channel_last ? pack(clouds[i], points, 3, 1, target)
                                             : pack(clouds[i], points, 1, points, target);
      require(present > 0, "cloud ", i, " has no finite point. Leave it out.");
      require(present == points || plan.inputs[0].absent_rows_safe, "cloud ", i,
              " has points that are not finite, which this model does not ignore. Remove them.");
    }
    if (plan.inputs[0].is_centred) {
      check_objects(reinterpret_cast<const Point*>(result.input_.data()), count, points,
                    plan.inputs[0].grid_side);
    }
    result.outputs.resize(plan.outputs.size());
    for (size_t i = 0; i < plan.outputs.size(); ++i) result.outputs[i].name = plan.outputs[i].name;
    Session::Shape shape{int64_t(count), int64_t(points), 3};
    if (!is_channel_last) std::swap(shape[1], shape[2]);
    loaded_->session->run(result.input_.data(), shape, result.outputs);
  });
  if (!status.ok())
    result.outputs.clear();  // The last frame's answer must not pass for this one's.
  return status;
}

int Result::best_class(size_t cloud) const {
  if (outputs.empty() || outputs[0].shape.size() != 2) return -1;
  const size_t classes = outputs[0].shape[1];
  if (classes == 0 || cloud >= outputs[0].floats.size() / classes) return -1;
  const float* scores = outputs[0].floats.data() + cloud * classes;
  return int(std::max_element(scores, scores + classes) - scores);
}

}  // namespace edge3d
