// Runs an engine from `edge3d build` on point clouds, with no Python. C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace edge3d {

// Nothing here throws or exits. A failure is a message with its remedy.
struct [[nodiscard]] Status {
  std::string error;
  bool ok() const { return error.empty(); }
};

// A view of someone else's points: three consecutive floats x, y, z every `stride` bytes, at any
// alignment. A point with a NaN or an infinity is absent.
//
//   PointCloud2:  {message.data.data() + x_offset, message.width * message.height,
//   message.point_step} PCL:          {cloud.data(), cloud.size(), sizeof(pcl::PointXYZ)}
struct Cloud {
  const void* xyz = nullptr;
  size_t count = 0;
  size_t stride = 3 * sizeof(float);
};

// One of `floats` and `integers` holds the values, in row-major order.
struct Output {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> floats;
  std::vector<int64_t> integers;
};

// Keep one for each thread and pass it to every run. It then stops allocating once it has seen the
// largest frame.
class Result {
 public:
  std::vector<Output> outputs;

  // For a classifier: the class that scored highest for one cloud of the batch, or -1.
  int best_class(size_t cloud = 0) const;

 private:
  friend class Engine;
  std::vector<float> input_;
};

class Engine {
 public:
  Engine();
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // Takes a plan of the tensorrt or the onnxruntime back end. If it fails, an engine that was
  // open stays as it was.
  Status open(const std::string& path, int threads = 1);

  // Class names, where the model has them.
  const std::vector<std::string>& labels() const;

  // Threads may share an engine. Clouds of different sizes run as one batch.
  Status run(const Cloud& cloud, Result& result) const { return run(&cloud, 1, result); }
  Status run(const Cloud* clouds, size_t count, Result& result) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace edge3d

#pragma GCC visibility pop
