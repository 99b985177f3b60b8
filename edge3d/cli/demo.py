"""edge3d demo"""

import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from edge3d.terminal import say

_CLASSIFIER, _DETECTOR = "voxnet-binary-modelnet10", "bevnet-binary-kitti"


def demo(
    context: typer.Context,
    picture: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw the street and its boxes from above.")
    ] = None,
) -> None:
    """Classify a chair and find the cars in a street, with 1-bit engines."""
    import numpy as np

    from edge3d.checking.inputs import chair
    from edge3d.checking.street import street

    with tempfile.TemporaryDirectory() as folder:
        classifier, detector, cloud, sweep = (
            str(Path(folder, name))
            for name in ("classifier.plan", "detector.plan", "chair.xyz", "street.npy")
        )
        np.savetxt(cloud, chair(4096, np.random.default_rng(0)), fmt="%.4f")
        np.save(sweep, street(120_000, np.random.default_rng(0))[0])
        for command in (
            ["build", _CLASSIFIER, "--int1", "-o", classifier],
            ["run", classifier, cloud],
            ["profile", classifier],
            ["build", _DETECTOR, "--int1", "-o", detector],
            ["run", detector, sweep, *(["--picture", picture] if picture else [])],
        ):
            say(f"\n$ edge3d {shlex.join(command)}")
            if status := context.find_root().command.main(command, standalone_mode=False):
                raise typer.Exit(status)
