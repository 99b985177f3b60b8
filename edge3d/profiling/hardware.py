"""The machine that a figure was measured on."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from edge3d.ops import native

_FEATURES = (
    *("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_vpopcntdq", "avx512_bf16", "amx_int8"),
    *("asimd", "asimddp", "i8mm", "bf16", "sve"),
)


@dataclass(frozen=True)
class Hardware:
    cpu: str
    cores: int
    isa: str
    gpu: str | None
    features: list[str]  # Those of its instruction sets that edge3d or its peers gain from.

    @classmethod
    def here(cls, gpu: str | None = None) -> "Hardware":
        described = Path("/proc/cpuinfo").read_text()
        name = re.search(r"^model name\s*: (.+)", described, re.MULTILINE)
        cores, words = len(os.sched_getaffinity(0)), set(described.split())
        features = [x for x in _FEATURES if x in words]
        cpu = name[1] if name else platform.machine()
        return cls(cpu, cores, native.active_isa(), gpu, features)

    def __str__(self) -> str:
        has = f"; it has {', '.join(self.features)}" if self.features else ""
        cpu = f"{self.cpu} ({self.cores} cores, {self.isa} kernels{has})"
        return f"{self.gpu}, {cpu}" if self.gpu else cpu
