"""edge3d build"""

from argparse import Namespace

from edge3d.cli.output import print_json, print_layers
from edge3d.compiler.build import build
from edge3d.terminal import format_bytes, say


def main(arguments: Namespace) -> None:
    options = ("int1", "fp16", "backend", "threads", "min_shapes", "opt_shapes", "max_shapes")
    report = build(
        arguments.model, arguments.output, **{key: getattr(arguments, key) for key in options}
    )
    if arguments.json:
        print_json(report)
        return
    print_layers(report.layers)
    say(f"\nAgainst the model, {report.check}.")
    say(
        f"Wrote {report.path} ({format_bytes(report.file_bytes)}) for the {report.backend} back "
        "end."
    )
    if report.advice:
        say(report.advice)
