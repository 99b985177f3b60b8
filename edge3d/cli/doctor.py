"""edge3d doctor"""

import platform
from importlib.util import find_spec

import edge3d
from edge3d import backends, pretrained
from edge3d.cli.options import Json
from edge3d.cli.output import print_json
from edge3d.terminal import say, table

_EXTRAS = {
    "train": ["torch"],
    "plots": ["matplotlib"],
    "formats": ["laspy", "lzf", "mcap", "rosbags"],
}


def doctor(json: Json = False) -> None:
    """Show what works on this machine, and how to get the rest."""
    from edge3d.ops import native
    from edge3d.profiling.hardware import Hardware

    obstacles = {f"{name} back end": backends.named(name).obstacle() for name in backends.NAMES}
    try:
        native.library_path("tensorrt")
        obstacles["tensorrt plugins"] = None
    except edge3d.Error as error:
        obstacles["tensorrt plugins"] = str(error)
    for extra, modules in _EXTRAS.items():
        remedy = f"in edge3d's source folder, run: pip install '.[{extra}]'"
        obstacles[f"{extra} extra"] = None if all(map(find_spec, modules)) else remedy
    hardware, default = Hardware.here(), backends.choose("auto").name
    if json:
        print_json(
            {
                "version": edge3d.__version__,
                "hardware": hardware,
                "instruction_sets": native.supported_isas(),
                "cuda_kernels": native.has_cuda(),
                "default_backend": default,
                "obstacles": obstacles,
                "models": pretrained.names(),
            }
        )
        return
    say(f"edge3d {edge3d.__version__}, Python {platform.python_version()}, {hardware}")
    say(f"Kernels: {', '.join(native.supported_isas() + ['cuda'] * native.has_cuda())}")
    say(f"Shipped models: {', '.join(pretrained.names())}\n")
    rows = [(part, "no" if why else "yes", why or "") for part, why in obstacles.items()]
    table(("part", "works", "why not"), rows, text_columns=3)
    also = ", or the native one for a 1-bit engine" if default in backends.CPU_NAMES else ""
    say(f"\n`edge3d build` will use the {default} back end{also}.")
