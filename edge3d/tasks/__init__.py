"""What an engine is for. Each task feeds it clouds, decodes its outputs and scores them."""

from edge3d.errors import Error
from edge3d.runtime.engine import Engine


def task_of(engine: Engine) -> str:
    if engine.task is None:
        outputs = "; ".join(map(str, engine.manifest.outputs))
        raise Error(
            f"the engine gives {outputs}, and states no task. Export its model with `task=`, or "
            "use edge3d.Engine."
        )
    return engine.task
