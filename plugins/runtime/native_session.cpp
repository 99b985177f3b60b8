#include "native/program.h"
#include "runtime/session.h"

namespace edge3d {
namespace {

class NativeSession final : public Session {
 public:
  NativeSession(const Plan& plan, int threads) : program_(plan.bytes, threads) {
    expect_as_stated(program_.input_count() == plan.inputs.size() &&
                     program_.output_count() == plan.outputs.size());
  }

  void run(std::span<const NamedTensor> inputs, std::vector<Output>& outputs) override {
    const Program::Run run(program_, [&](size_t i, Tensor& input) {
      const NamedTensor& given = inputs[i];
      expect_as_stated(given.type == ElementType(input.type) &&
                       given.shape.size() == size_t(input.rank));
      input.data = const_cast<void*>(given.data);
      std::copy_n(given.shape.data(), input.rank, input.shape);
    });
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& output = run.output(i);
      expect_as_stated(outputs[i].type == ElementType(output.type));
      outputs[i].shape.assign(output.shape, output.shape + output.rank);
      output.data = room_in(outputs[i]).data();
    }
    run.finish();
  }

 private:
  static void expect_as_stated(bool condition) {
    require(condition, "the plan is damaged: its ports are not as it states. Build it again.");
  }

  Program program_;
};

}  // namespace

std::unique_ptr<Session> open_native(const Plan& plan, int threads) {
  return std::make_unique<NativeSession>(plan, threads);
}

}  // namespace edge3d
