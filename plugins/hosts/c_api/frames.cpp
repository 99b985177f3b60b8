// The part of the C API that an engine calls on every frame.
#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/object_checks.h"
#include "hosts/c_api/common.h"
#include "native/program.h"

namespace edge3d {
namespace {

const Program& program_of(const edge3d_program* handle) {
  return *reinterpret_cast<const Program*>(handle);
}

// Takes a call's addresses and its sizes in turn.
struct Call {
  Call(const edge3d_program* handle, const int64_t* call)
      : program(program_of(handle)),
        addresses(call),
        sizes(call + program.input_count() + program.output_count()),
        run(program, [&](size_t, Tensor& input) {
          input.data = reinterpret_cast<void*>(*addresses++);
          for (int axis = 0; axis < input.rank; ++axis) input.shape[axis] = *sizes++;
        }) {}

  // False unless each has the sizes that the inputs give it.
  bool place_outputs() {
    for (size_t i = 0; i < program.output_count(); ++i) {
      Tensor& output = run.output(i);
      output.data = reinterpret_cast<void*>(*addresses++);
      if (!std::equal(output.shape, output.shape + output.rank, sizes)) return false;
      sizes += output.rank;
    }
    return true;
  }

  const Program& program;
  const int64_t *addresses, *sizes;
  const Program::Run run;
};

// By a few of its points: the middle of its box is within half a side of each.
bool is_near_origin(const double* cloud, int64_t count, int width) {
  constexpr int kSamples = 8;
  const double* first = nullptr;
  double least_side = 0;
  for (int64_t i = 0; i < count; i += ceil_div(count, kSamples)) {
    const double* p = cloud + i * width;
    if (!std::isfinite(p[0] + p[1] + p[2])) continue;
    if (!first) first = p;
    for (int axis = 0; axis < 3; ++axis)
      least_side = greater(least_side, std::abs(p[axis] - first[axis]));
  }
  return first &&
         std::all_of(first, first + 3, [&](double x) { return std::abs(x) < 3 * least_side; });
}

}  // namespace
}  // namespace edge3d

using namespace edge3d;

const char* edge3d_open_program(const char* plan, size_t size, int threads,
                                edge3d_program** opened) {
  return guarded(
      [&] { *opened = reinterpret_cast<edge3d_program*>(new Program({plan, size}, threads)); });
}

void edge3d_close_program(edge3d_program* program) { delete &program_of(program); }

const char* edge3d_program_step(const edge3d_program* program, size_t index, const char** kind) {
  const auto& steps = program_of(program).steps();
  if (index >= steps.size()) return nullptr;
  *kind = steps[index].kind;
  return steps[index].name.c_str();
}

const char* edge3d_infer_program(const edge3d_program* program, const int64_t* call,
                                 edge3d_tensor* outputs, size_t output_count) {
  return guarded([&] {
    require(output_count == program_of(program).output_count(), "the program has other outputs");
    const Call frame(program, call);
    for (size_t i = 0; i < output_count; ++i) outputs[i] = described(frame.run.output(i));
  });
}

const char* edge3d_run_program(const edge3d_program* program, const int64_t* call,
                               double* seconds) {
  bool fits = true;
  const char* failure = guarded([&] {
    Call frame(program, call);
    if ((fits = frame.place_outputs())) frame.run.finish(seconds);
  });
  return fits ? failure : "";
}

const char* edge3d_check_objects(const void* clouds, int batch, int count, float grid_side) {
  return guarded(
      [&] { check_objects(static_cast<const Point*>(clouds), batch, count, grid_side); });
}

int edge3d_narrow_clouds(const double* clouds, int batch, int count, int width, float* narrowed) {
  const int64_t size = int64_t(count) * width;
  for (int64_t item = 0; item < batch; ++item) {
    if (!is_near_origin(clouds + item * size, count, width)) return 0;
  }
  std::copy_n(clouds, batch * size, narrowed);
  return 1;
}
