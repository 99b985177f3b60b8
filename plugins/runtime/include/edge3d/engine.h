// Runs an engine from `edge3d build`, with no Python. C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "edge3d/tensors.h"

#pragma GCC visibility push(default)

namespace edge3d {

struct Plan;

// Nothing here throws or exits. A failure is a message with its remedy.
struct [[nodiscard]] Status {
  std::string error;
  bool ok() const { return error.empty(); }
};

// A further value of each point of a cloud, under the name that the engine's input gives it.
//
//   {"intensity", data + intensity_offset, ElementType::kUint8, 1 / 255.f}
struct PointField {
  std::string_view name;
  const void* first = nullptr;  // The first point's. The next is the cloud's `stride` further on.
  ElementType type = ElementType::kFloat32;
  float scale = 1;  // Engines take intensity and colours from 0 to 1.
};

// A view of someone else's points: three consecutive floats x, y, z every `stride` bytes, at any
// alignment. A point with a NaN or an infinity is absent.
//
//   PointCloud2:  {data + x_offset, message.width * message.height, message.point_step}
//   PCL:          {cloud.data(), cloud.size(), sizeof(pcl::PointXYZ)}
struct Cloud {
  const void* xyz = nullptr;
  size_t count = 0;
  size_t stride = 3 * sizeof(float);
  const PointField* fields = nullptr;  // Those that the engine does not take are passed over.
  size_t field_count = 0;
  std::string_view category = {};  // For an engine that is told what the object is.
};

// An upright box that a detector found, in metres and radians.
struct Detection {
  size_t cloud;   // Of the batch.
  float x, y, z;  // Its centre.
  float length, width, height;
  float yaw;  // About z, from +x.
  float score;
  size_t label;  // Into Engine::labels().
};

// Keep one for each thread and pass it to every run. It then stops allocating once it has seen the
// largest frame. A run that fails leaves it empty.
class Result {
 public:
  std::vector<Output> outputs;
  std::vector<Detection> boxes;  // A detector's, cloud by cloud and best first.

  // Null if there is none of that name.
  const Output* find(std::string_view name) const;

  // For a classifier: the class that scored highest for one cloud of the batch, or -1.
  int best_class(size_t cloud = 0) const;
  // That class's probability, or 0.
  float confidence(size_t cloud = 0) const;
  // Whether that is too low for this engine to name a class.
  bool is_unknown(size_t cloud = 0) const { return confidence(cloud) < unknown_below_; }

 private:
  friend class Engine;
  std::vector<NamedTensor> feeds_;
  std::vector<std::vector<std::byte>> packed_;  // For each input.
  float unknown_below_ = 0;
};

class Engine {
 public:
  Engine();
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // Takes a plan of any back end but torch. If it fails, an engine that was open stays as it was.
  Status open(const std::string& path, int threads = 1);

  // Class names, where the model has them.
  const std::vector<std::string>& labels() const;
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  // Threads may share an engine. Clouds of different sizes run as one batch.
  Status run(const Cloud& cloud, Result& result) const { return run(&cloud, 1, result); }
  Status run(const Cloud* clouds, size_t count, Result& result) const;

  // Any plan, on its inputs by name. One that has a default may be left out.
  Status run(std::initializer_list<NamedTensor> inputs, Result& result) const {
    return run_tensors(inputs.begin(), inputs.size(), result);
  }
  Status run(const std::vector<NamedTensor>& inputs, Result& result) const {
    return run_tensors(inputs.data(), inputs.size(), result);
  }

 private:
  Status run_tensors(const NamedTensor* inputs, size_t count, Result& result) const;
  template <class Feed>
  Status run_on(const Feed& feed, Result& result) const;

  const Plan& plan() const;

  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace edge3d

#pragma GCC visibility pop
