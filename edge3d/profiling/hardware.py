"""The machine that a figure was measured on."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from edge3d.ops import native


@dataclass(frozen=True)
class Hardware:
    cpu: str
    cores: int
    isa: str
    gpu: str | None

    @classmethod
    def here(cls, gpu: str | None = None) -> "Hardware":
        name = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        cores = len(os.sched_getaffinity(0))
        return cls(name[1] if name else platform.machine(), cores, native.active_isa(), gpu)

    def __str__(self) -> str:
        return f"{f'{self.gpu}, ' if self.gpu else ''}{self.cpu} ({self.cores} cores, {self.isa})"
