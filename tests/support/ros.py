"""Runs a program against real rclpy and DDS, in a network of its own that has only loopback.

EDGE3D_ROS_PYTHON names an interpreter that has ROS 2, of the same version as this one.
"""

import json
import os
import site
import subprocess
import sys
from pathlib import Path

_ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_ROOT = Path(__file__).parents[2]
_DEFAULT = _ROOT / "build/ros/bin/python"


def python():
    return Path(os.environ.get("EDGE3D_ROS_PYTHON", _DEFAULT))


def obstacle():
    if not python().exists():
        return "needs ROS 2: run `make ros`, or set EDGE3D_ROS_PYTHON"
    tried = subprocess.run(
        ["sh", "-c", '"$@"', "sh", *_ISOLATED, "true"], capture_output=True, text=True
    )
    return f"needs a network namespace: {tried.stderr.strip()}" if tried.returncode else None


def run(script, *arguments, timeout=120):
    """What it prints last, as JSON. It and its children see this environment's packages too."""
    environment = os.environ | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(_ROOT / "examples/ros/large_clouds.xml"),
        "EDGE3D_SITES": os.pathsep.join(site.getsitepackages()),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    command = [*_ISOLATED, *python_command(python()), script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def python_command(interpreter=sys.executable):
    """Takes a script and its arguments."""
    program = (
        "import os, runpy, site, sys\n"
        "for folder in os.environ['EDGE3D_SITES'].split(os.pathsep): site.addsitedir(folder)\n"
        "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    return [interpreter, "-c", program]
