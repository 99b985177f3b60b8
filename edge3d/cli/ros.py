"""edge3d ros"""

from typing import Annotated

import typer

from edge3d.cli import options
from edge3d.errors import Error

# ROS's own arguments pass through.
SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}


def ros(
    context: typer.Context,
    engine_path: options.EnginePath,
    topic: Annotated[str, typer.Option(help="Of PointCloud2 messages.")] = "points",
    min_score: options.MinScore = 0.6,
    category: options.Category = None,
    intensity_max: options.IntensityMax = None,
    threads: options.Threads = 1,
) -> None:
    """Run an engine as a ROS 2 node. Remappings may follow, after --ros-args."""
    from edge3d.runtime.engine import Engine

    if context.args[:1] not in ([], ["--ros-args"]):
        raise Error(f"there is no option {context.args[0]}. Put ROS's own after --ros-args.")
    engine = Engine(engine_path, threads)
    try:
        from edge3d.ros.node import Settings, serve
    except ImportError as error:
        raise Error(
            f"ROS 2 is not usable here: {str(error).splitlines()[0]}. Source its setup.bash, and "
            "install edge3d with the Python that ROS uses."
        ) from error
    serve(engine, Settings(topic, min_score, category, intensity_max), ["edge3d", *context.args])
