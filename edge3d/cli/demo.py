"""edge3d demo"""

import shlex
import tempfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path

import numpy as np

from edge3d.checking.inputs import chair
from edge3d.cli.arguments import parser
from edge3d.terminal import say

_MODEL = "voxnet-binary-modelnet10"


def main(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine, cloud = Path(folder, "engine.plan"), Path(folder, "chair.xyz")
        np.savetxt(cloud, chair(4096, np.random.default_rng(0)), fmt="%.4f")
        for command in (
            ["build", _MODEL, "--int1", "-o", str(engine)],
            ["run", str(engine), str(cloud)],
            ["profile", str(engine)],
        ):
            say(f"\n$ edge3d {shlex.join(command)}")
            import_module(f"edge3d.cli.{command[0]}").main(parser().parse_args(command))
