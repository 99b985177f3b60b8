// Classifies objects saved as KITTI does, x, y, z and intensity, in one batch.
//
//   classify engine.plan object.bin...
#include <edge3d/engine.h>

#include <fstream>
#include <iostream>
#include <iterator>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: classify ENGINE OBJECT.bin...\n";
    return 2;
  }

  constexpr size_t kStride = 4 * sizeof(float);
  std::vector<std::vector<char>> files;
  std::vector<edge3d::Cloud> clouds;
  for (int i = 2; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    const auto& bytes =
        files.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    clouds.push_back({bytes.data(), bytes.size() / kStride, kStride});
  }

  edge3d::Engine engine;
  edge3d::Result result;
  edge3d::Status status = engine.open(argv[1]);
  if (status.ok()) status = engine.run(clouds.data(), clouds.size(), result);
  if (status.ok() && result.best_class() < 0) status.error = "the engine is not a classifier";
  if (!status.ok()) {
    std::cerr << status.error << '\n';
    return 1;
  }

  const std::vector<float>& scores = result.outputs[0].floats;
  const size_t classes = scores.size() / clouds.size();
  for (size_t cloud = 0; cloud < clouds.size(); ++cloud) {
    const size_t best = result.best_class(cloud);
    std::cout << (best < engine.labels().size() ? engine.labels()[best] : std::to_string(best));
    for (size_t c = 0; c < classes; ++c) std::cout << ' ' << scores[cloud * classes + c];
    std::cout << '\n';
  }
}
