/* Runs edge3d's operators on plain buffers. Python's edge3d.ops calls this through ctypes.
 *
 * A function that returns `const char*` gives NULL on success and otherwise a message, which stays
 * valid until the same thread's next failure. */
#ifndef EDGE3D_OPS_H
#define EDGE3D_OPS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct edge3d_operator edge3d_operator;
typedef struct edge3d_program edge3d_program;

/* Dense and row-major. `type` is numbered as in onnx.TensorProto. */
typedef struct {
  int32_t type;
  int32_t rank;
  int64_t shape[8];
} edge3d_tensor;

/* An output's type and shape, for callers whose sizes are symbols. Each axis has the size
 * floor((inputs[input].shape[axis] + add) / divide) * factor, or `add` where `input` is negative.
 */
typedef struct {
  int32_t type;
  int32_t rank;
  struct {
    int32_t input, axis;
    int64_t add, divide, factor;
  } extents[8];
} edge3d_shape_rule;

/* `attributes` is like "size=32 cell=0.25 pads=1,1". Any number of threads may share the result. */
const char* edge3d_create(const char* name, const char* attributes, edge3d_operator** created);
void edge3d_destroy(edge3d_operator* op);
int edge3d_output_count(const edge3d_operator* op);
void edge3d_output_rule(const edge3d_operator* op, int output, edge3d_shape_rule* rule);

/* Checks the inputs, and gives the outputs' types and shapes and the CUDA workspace's size. */
const char* edge3d_infer(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                         edge3d_tensor* outputs, size_t* workspace_bytes);

/* `buffers` are the inputs' data, then room for the outputs that edge3d_infer described. */
const char* edge3d_run_cpu(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                           void* const* buffers, int threads);
const char* edge3d_run_cuda(const edge3d_operator* op, const edge3d_tensor* inputs, int input_count,
                            void* const* buffers, void* workspace, void* stream);

/* A plan of the native back end. Any number of threads may share the result. */
const char* edge3d_open_program(const char* plan, size_t size, int threads,
                                edge3d_program** opened);
void edge3d_close_program(edge3d_program* program);
/* A step's name, or NULL past the last. `kind` is its operator's. */
const char* edge3d_program_step(const edge3d_program* program, size_t index, const char** kind);

/* `call` holds the address of each input and of each output, and then the sizes of each. This reads
 * only the inputs' sizes. */
const char* edge3d_infer_program(const edge3d_program* program, const int64_t* call,
                                 edge3d_tensor* outputs, size_t output_count);
/* If these inputs give outputs of other sizes, nothing runs and the message is empty. Each step's
 * time is added to `seconds`, unless that is NULL. */
const char* edge3d_run_program(const edge3d_program* program, const int64_t* call, double* seconds);

/* Refuses float32 clouds [batch, count, 3] that a network of centred objects cannot make sense of.
 * `grid_side` is its fixed grid's, in metres, or zero. */
const char* edge3d_check_objects(const void* clouds, int batch, int count, float grid_side);

/* Casts clouds [batch, count, width] and gives 1, if a few points of each show that its middle is
 * within 4 times its size of the origin. */
int edge3d_narrow_clouds(const double* clouds, int batch, int count, int width, float* narrowed);

/* Reads up to `most_rows` lines of text, passing over blank ones, into `values`: from each, the
 * numbers in its `columns`. `delimiter` is 0 for any run of spaces and tabs. Gives the number of
 * rows and sets `used` to their bytes, or gives -1 if a line has fewer than `width` values, or
 * anything that calls for judgement: a quote, a comment, or a word in place of a number. */
int64_t edge3d_read_rows(const char* text, int64_t size, char delimiter, const int* columns,
                         int column_count, int width, double* values, int64_t most_rows,
                         int64_t* used);

int edge3d_has_cuda(void);

/* The instruction sets that this processor runs, slowest first. NULL past the last. */
const char* edge3d_supported_isa(int index);
const char* edge3d_active_isa(const char** name);
/* For the whole process. */
const char* edge3d_select_isa(const char* name);

/* For tests: every operator takes its kernel for "small" or for "large" inputs, or chooses by size
 * ("auto"). */
const char* edge3d_select_variant(const char* name);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
