"""Runs an engine on a PyCUDA array, on PyCUDA's stream, with no copy through the host.

Needs a GPU, PyCUDA and the `gpu` extra.
"""

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401  The CUDA runtime uses the primary context too.
from pycuda import driver, gpuarray

import edge3d
from edge3d.checking.inputs import chair

edge3d.build("voxnet-binary-modelnet10", "engine.plan", int1=True)
engine = edge3d.Engine("engine.plan")

stream = driver.Stream()
points = gpuarray.to_gpu_async(
    chair(4096, np.random.default_rng(0))[None].astype(np.float32), stream=stream
)
scores = engine(points, stream=stream.handle)  # Returns once the work is queued.
stream.synchronize()

on_host = np.empty(scores.shape, np.float32)
driver.memcpy_dtoh(on_host, scores.__cuda_array_interface__["data"][0])
print(engine.labels[on_host.argmax()])
