"""edge3d demo"""

import shlex
import tempfile
from pathlib import Path

import typer

from edge3d.terminal import say

_MODEL = "voxnet-binary-modelnet10"


def demo(context: typer.Context) -> None:
    """Build a 1-bit engine, classify a cloud and profile it against float."""
    import numpy as np

    from edge3d.checking.inputs import chair

    with tempfile.TemporaryDirectory() as folder:
        engine, cloud = Path(folder, "engine.plan"), Path(folder, "chair.xyz")
        np.savetxt(cloud, chair(4096, np.random.default_rng(0)), fmt="%.4f")
        for command in (
            ["build", _MODEL, "--int1", "-o", str(engine)],
            ["run", str(engine), str(cloud)],
            ["profile", str(engine)],
        ):
            say(f"\n$ edge3d {shlex.join(command)}")
            if status := context.find_root().command.main(command, standalone_mode=False):
                raise typer.Exit(status)
