"""The `edge3d` command. Each subcommand is a module here, imported only when it runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from edge3d.cli.arguments import parser
from edge3d.errors import Error
from edge3d.terminal import note


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parser().parse_args(argv)
        status = import_module(f"edge3d.cli.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `edge3d ... | head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Error, OSError) as error:
        note(f"edge3d: {error}")
        return 1
    except MemoryError:
        note("edge3d: out of memory. Use a smaller batch or input.")
        return 1
    except KeyboardInterrupt:
        note("edge3d: interrupted.")
        return 130
    return status or 0
