"""The `edge3d` command. Each subcommand is a module here.

They import what is heavy inside their bodies, so that `--help` and completion are quick.
"""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import edge3d
from edge3d.cli import build, demo, doctor, eval, export, inspect, profile, ros, run, train, verify
from edge3d.errors import Error
from edge3d.terminal import escape_what_cannot_be_shown, note, say

_INTERRUPTED = 130  # The status that Typer gives for Ctrl-C.

app = typer.Typer(help=edge3d.__doc__, context_settings={"help_option_names": ["-h", "--help"]})

for panel, commands in {
    "Getting started": (demo.demo, doctor.doctor),
    "Making an engine": (train.train, export.export, build.build),
    "Using an engine": (
        run.run,
        ros.ros,
        profile.profile,
        eval.eval,
        verify.verify,
        inspect.inspect,
    ),
}.items():
    for command in commands:
        settings = ros.SETTINGS if command is ros.ros else None
        app.command(rich_help_panel=panel, context_settings=settings)(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"edge3d {edge3d.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main(argv: Sequence[str] | None = None) -> int:
    escape_what_cannot_be_shown()
    try:
        status = typer.main.get_command(app).main(argv, "edge3d", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `edge3d ... | head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "edge3d")
        note(f"edge3d: {error.format_message().rstrip('.')}. See `{command} --help`.")
        return 1
    except (Error, OSError) as error:
        note(f"edge3d: {error}")
        return 1
    except MemoryError:
        note("edge3d: out of memory. Use a smaller batch or input.")
        return 1
    if status == _INTERRUPTED:
        note("edge3d: interrupted.")
    return status or 0
