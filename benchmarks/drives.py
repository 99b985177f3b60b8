"""`edge3d run` with the shipped detector on bags of full KITTI sweeps, in a new process."""

import itertools
import shutil
import subprocess
import sys

import numpy as np

from edge3d.terminal import format_bytes
from harness import SHARED, plan_of, scratch_path
from report import Report
from support import bags

_BAG_BYTES = {"mcap": 4e9, "sqlite3": 6e8, "bag": 6e8}  # None would fit in the limit.
# A child's peak counts its parent's memory too, so the command reports its own.
_RUN = """
import re, sys, time
from edge3d.cli import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], time.process_time())
sys.exit(status)
"""


def measure(report: Report) -> None:
    plan = plan_of("bevnet-binary-kitti", int1=True)
    sweep = np.fromfile(SHARED / "formats/lidar/kitti_000000.bin", "<f4").reshape(-1, 4)
    rows = bags.records(sweep, ("x", "y", "z", "intensity"))
    for kind, size in _BAG_BYTES.items():
        count = int(size // rows.nbytes) + 1
        (folder := scratch_path(kind)).mkdir()
        bag = bags.write(folder, kind, itertools.repeat(rows, count))
        output = subprocess.check_output([sys.executable, "-c", _RUN, "run", plan, bag])
        shutil.rmtree(folder)
        *lines, last = output.splitlines()
        assert len(lines) == count
        kibibytes, seconds = map(float, last.split())
        case = f"{kind}, {format_bytes(size)} in {count} sweeps: peak memory"
        report.limit(case, 1024 * kibibytes, 300e6, format_bytes)
        report.limit(
            f"{kind}: CPU time for a sweep, which comes every 100 ms", seconds / count, 0.1
        )
