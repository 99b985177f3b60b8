"""edge3d verify"""

from typing import Annotated

import typer

from edge3d.cli.options import EnginePath, Inputs, Json, Shapes, SourceModel, Threads
from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.terminal import say

_ROUNDS = 3


def verify(
    engine_path: EnginePath,
    model: SourceModel = None,
    inputs: Inputs = None,
    shapes: Shapes = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the made-up inputs. A build uses 0.")] = 1,
    threads: Threads = 1,
    json: Json = False,
) -> None:
    """Compare an engine with its model on fresh inputs."""
    from edge3d.checking import verify as checking
    from edge3d.checking.cases import users_items
    from edge3d.checking.compare import NOTHING_CHECKED, Comparison
    from edge3d.checking.int8_error import Int8Comparison
    from edge3d.compiler.build import open_source
    from edge3d.runtime.engine import Engine

    engine = Engine(engine_path, threads)
    source = open_source(engine_path, engine.manifest, model)
    check: Comparison | Int8Comparison
    if not engine.manifest.int8:
        check = checking.verify(
            engine, source.reference, shapes=shapes, inputs=inputs, rounds=_ROUNDS, seed=seed
        )
    elif inputs:
        items = users_items(engine.manifest.inputs, inputs, engine.runner.nearest_shape)
        check = checking.verify_int8(engine, source.reference, items)
    else:
        raise Error(
            "an int8 engine covers only the range of real data, so made-up inputs cannot check "
            "it. Give a file or a folder with --inputs."
        )
    if json:
        print_json({"passed": check.passed} | vars(check))
    if check.fault == NOTHING_CHECKED:
        raise Error(f"{check}.")
    if not check.passed:
        raise Error(
            f"the engine differs from {source.path.name}: {check}. Build it again from that model."
        )
    if not json:
        say(f"The engine matches {source.path.name}: {check}.")
