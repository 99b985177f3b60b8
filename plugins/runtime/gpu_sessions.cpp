#include "runtime/session.h"

namespace edge3d {

Session* edge3d_open_on_gpu(const Plan& plan, int threads) {
  if (plan.backend == "onnxruntime-cuda") return open_onnxruntime(plan, threads, true).release();
#ifdef EDGE3D_WITH_TENSORRT
  if (plan.backend == "tensorrt") return open_tensorrt(plan).release();
#endif
  fail("this library was compiled without what the ", plan.backend,
       " back end needs. Install edge3d again where there are TensorRT's headers.");
}

}  // namespace edge3d
