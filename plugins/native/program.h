// A graph of edge3d's own operators, run straight from the operator table.
// edge3d/backends/native/plan.py writes it, and describes the format.
#pragma once

#include <string>

#include "core/operator.h"
#include "cpu/scratch.h"
#include "native/pool.h"

namespace edge3d {

class PlanReader;

// Any number of threads may share one. Each keeps its own memory, which only grows.
class Program {
 public:
  struct Step {
    std::string name;
    const char* kind;
    std::unique_ptr<Operator> op;
    std::vector<int> inputs;  // As places among the values.
    int first_output;
    bool is_view = false;  // Its output is its input's memory, and it does not run.
  };

  // One frame. A thread may have only one at a time.
  class Run {
   public:
    // Checks the inputs, and finds every shape. describe(index, input) gives each its data and its
    // sizes, and finds its type and rank set.
    template <class Describe>
    Run(const Program& program, const Describe& describe) : Run(program) {
      for (size_t i = 0; i < program.input_count_; ++i) describe(i, values_[i]);
      find_shapes();
    }

    // The caller points its `data` at room for it.
    Tensor& output(size_t index) const { return values_[program_.outputs_[index]]; }

    // Adds each step's time to `seconds`, if given.
    void finish(double* seconds = nullptr) const;

   private:
    explicit Run(const Program& program);
    void find_shapes() const;
    void place_values() const;
    Tensors inputs_of(const Step& step, Tensor* room) const;

    const Program& program_;
    Tensor* values_;
  };

  Program(std::string_view plan, int threads);

  size_t input_count() const { return input_count_; }
  size_t output_count() const { return outputs_.size(); }
  const std::vector<Step>& steps() const { return steps_; }

 private:
  static constexpr int kElsewhere = -1;

  void read_step(PlanReader& reader);
  void share_buffers();

  Scratch<char> plan_;  // A copy, whose weights are aligned.
  size_t input_count_;
  std::vector<Tensor> values_;  // The inputs, the constants, and then what each step makes.
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  std::vector<int> buffers_;  // For each value, the one that holds it, or kElsewhere.
  int buffer_count_ = 0;
  Pool pool_;
};

}  // namespace edge3d
