"""edge3d verify"""

from argparse import Namespace

from edge3d.checking.compare import verify
from edge3d.cli.output import print_json
from edge3d.compiler.build import open_source
from edge3d.errors import Error
from edge3d.runtime.engine import Engine
from edge3d.terminal import say

_CALLS = 12


def main(arguments: Namespace) -> None:
    engine = Engine(arguments.engine, arguments.threads)
    model = open_source(arguments.engine, engine.manifest, arguments.model)
    check = verify(engine, model.proto, _CALLS, arguments.shapes)
    if arguments.json:
        print_json({"passed": check.passed} | vars(check))
    if not check.passed:
        raise Error(
            f"the engine differs from {model.path.name}: {check}. Build it again from that model."
        )
    if not arguments.json:
        say(f"The engine matches {model.path.name}: {check}.")
