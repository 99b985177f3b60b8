"""What a graph is lowered for."""

import enum
from dataclasses import dataclass

from edge3d.backends import CPU_NAMES


class Precision(enum.Flag):
    """Flags combine: binary layers in INT1, and the others in FP16."""

    FP32 = 0
    FP16 = enum.auto()
    INT1 = enum.auto()

    @classmethod
    def of(cls, *, int1: bool = False, fp16: bool = False) -> "Precision":
        return (cls.INT1 if int1 else cls.FP32) | (cls.FP16 if fp16 else cls.FP32)


@dataclass(frozen=True)
class Target:
    # None is any ONNX runtime, without edge3d's library: only operators with a function body.
    backend: str | None
    precision: Precision = Precision.FP32

    @property
    def has_kernels(self) -> bool:
        return self.backend is not None

    @property
    def is_cpu(self) -> bool:
        return self.backend in CPU_NAMES


PORTABLE = Target(None)
