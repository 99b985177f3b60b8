"""An engine's load time and peak memory, measured in a fresh process.

In the profiling process, memory that another engine freed would be used again and not counted.
"""

import json
import pickle
import re
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from edge3d import backends
from edge3d.backends.base import Feeds
from edge3d.errors import Error
from edge3d.manifest import Manifest
from edge3d.ops import native
from edge3d.runtime.engine import Engine


@dataclass(frozen=True)
class Footprint:
    load_seconds: float
    # Growth of the resident set, from after the imports to its peak. The back end's own start-up
    # is part of it.
    peak_host_bytes: int
    device_bytes: int | None  # Growth in use of the GPU's memory, its context aside.


def measure_footprint(plan: bytes, feeds: Feeds, threads: int) -> Footprint:
    command = [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = {sys.path!r}\nimport {__name__} as m; m._serve()",
    ]
    request = pickle.dumps((plan, feeds, threads))
    child = subprocess.run(command, input=request, capture_output=True, check=False)
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(
            f"cannot measure the engine's memory: {reason}. Free some memory and try again."
        )
    return Footprint(**json.loads(child.stdout.splitlines()[-1]))


def _status_bytes(field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(found[1]) * 1024 if found else 0


def _serve() -> None:
    plan, feeds, threads = pickle.load(sys.stdin.buffer)
    backend = backends.choose(Manifest.find(plan, "the plan").backend)
    native.active_isa()
    device_before = backend.device_bytes_in_use()
    host_before = _status_bytes("VmRSS")

    started = time.perf_counter()
    engine = Engine.from_plan(plan, threads)
    load_seconds = time.perf_counter() - started
    for _ in range(3):
        engine.run(feeds)

    host = max(_status_bytes("VmHWM"), _status_bytes("VmRSS")) - host_before
    device_after = backend.device_bytes_in_use()
    device = None if device_before is None or device_after is None else device_after - device_before
    print(json.dumps(asdict(Footprint(load_seconds, host, device))))
