"""Every subcommand's arguments. This imports nothing heavy, so --help is quick."""

import argparse
import math
import re
import string
from collections.abc import Callable
from typing import Any, NoReturn

import edge3d
from edge3d import backends
from edge3d.errors import Error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}. See `{self.prog} --help`.")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _amount(text: str) -> float:
    if not re.fullmatch(r"[\d.]+(e-?\d+)?", text) or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def _quantity(units: dict[str, float], usual: str) -> Callable[[str], float]:
    sizes = {name.lower(): size for name, size in units.items()} | {"": units[usual]}

    def quantity(text: str) -> float:
        number = text.rstrip(string.ascii_letters + "µ")
        if (size := sizes.get(text[len(number) :].lower())) is None:
            raise argparse.ArgumentTypeError(f"give {text!r} in one of: {', '.join(units)}")
        return _amount(number.strip()) * size

    return quantity


_duration = _quantity({"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1}, "ms")
_size = _quantity(
    {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}, "MB"
)


def _shapes(text: str) -> dict[str, list[int]]:
    matches = [re.fullmatch(r"(.+):(\d+(?:x\d+)*)", item) for item in text.split(",")]
    if not all(matches):
        raise argparse.ArgumentTypeError(f"write shapes as points:1x1024x3, not {text!r}")
    return {match[1]: list(map(int, match[2].split("x"))) for match in matches if match}


_SHARED: dict[str, dict[str, Any]] = {
    "engine": {"metavar": "ENGINE", "help": "a plan from `edge3d build`"},
    "--json": {"action": "store_true", "help": "print only JSON on stdout"},
    "--threads": {"type": _count, "default": 1, "help": "CPU threads (default: 1)"},
    "--model": {"help": "the source model (default: the one that the engine names)"},
    "--data": {
        "required": True,
        "help": "a .npz pack, a published data set or a folder of classes",
    },
    "--fold": {"type": int, "help": "the held-out fold of a cross-validated data set"},
    "--shapes": {"type": _shapes, "help": "input shapes, such as points:8x1024x3"},
}


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="edge3d", description=edge3d.__doc__)
    root.add_argument("--version", action="version", version=f"edge3d {edge3d.__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        for argument in shared:
            sub.add_argument(argument, **_SHARED[argument])
        return sub

    command("demo", "build a 1-bit engine, classify a cloud and profile it against float")
    command("doctor", "show what works on this machine, and how to get the rest", "--json")

    sub = command("train", "train a network, or resume its run", "--data", "--fold", "--json")
    sub.add_argument("recipe", metavar="RECIPE", help="a shipped recipe's name, or a TOML file")
    sub.add_argument("-o", "--output", required=True, metavar="RUN_DIR")
    sub.add_argument("--epochs", type=_count)
    sub.add_argument("--seed", type=int)
    sub.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change the recipe"
    )
    sub.add_argument("--teacher", metavar="CHECKPOINT", help="also learn from this model's scores")
    sub.add_argument(
        "--start-from", metavar="CHECKPOINT", help="fine-tune this, or a shipped model"
    )
    sub.add_argument("--threads", type=_count, help="CPU threads (default: all)")

    sub = command(
        "export", "write a checkpoint, or your own torch model, as portable ONNX", "--json"
    )
    sub.add_argument(
        "source", metavar="SOURCE", help="a .pt file, a run's folder, or 'net.py:Net(40)'"
    )
    sub.add_argument("-o", "--output", default="model.onnx")
    sub.add_argument("--weights", help="for your own model: its state dict")
    sub.add_argument(
        "--shapes", type=_shapes, help="for your own model: its inputs, such as points:1x3x1024"
    )

    sub = command("build", "build an engine from a model", "--threads", "--json")
    sub.add_argument("model", metavar="MODEL", help="an ONNX file, or a shipped model's name")
    sub.add_argument("-o", "--output", default="engine.plan")
    sub.add_argument("--int1", action="store_true", help="run binary layers on packed bits")
    sub.add_argument("--fp16", action="store_true", help="run float layers in float16")
    sub.add_argument("--backend", default="auto", choices=("auto", *backends.NAMES))
    for bound, meaning in (("min", "smallest"), ("opt", "usual"), ("max", "largest")):
        text = f"the {meaning} inputs of a TensorRT plan, such as points:1x1024x3"
        sub.add_argument(f"--{bound}-shapes", type=_shapes, metavar="SHAPES", help=text)

    summary = "time engines beside each other and the float network"
    sub = command("profile", summary, "--model", "--shapes", "--threads", "--json")
    sub.add_argument("engines", nargs="+", **_SHARED["engine"])
    sub.add_argument("--batch", type=_count, default=1)
    sub.add_argument("--input", metavar="FILE", help="time on this cloud, not on made-up objects")
    sub.add_argument("--seconds", type=_amount, default=2.0, help="how long to time (default: 2)")
    sub.add_argument("--report", metavar="PAGE", help="also write a self-contained HTML page")
    text = "fail if the median latency is higher, such as 500us or 2ms (default unit: ms)"
    sub.add_argument("--max-latency", type=_duration, metavar="TIME", help=text)
    text = "fail if the peak memory is higher, such as 64MB (default unit: MB)"
    sub.add_argument("--max-memory", type=_size, metavar="SIZE", help=text)

    sub = command("run", "label cloud or mesh files", "engine", "--threads", "--json")
    sub.add_argument("files", nargs="+", metavar="FILE")
    sub.add_argument("--top", type=_count, default=3, help="classes to show (default: 3)")
    sub.add_argument(
        "-o", "--output", default=".", metavar="DIR", help="for a segmenter's PLY files"
    )
    sub.add_argument("--layout", choices=("kitti", "nuscenes", "sydney"), help="of .bin files")
    sub.add_argument("--topic", help="of bags")

    summary = "score an engine on a data set's test split"
    sub = command("eval", summary, "engine", "--data", "--fold", "--threads", "--json")
    sub.add_argument("--confusion", metavar="PICTURE", help="draw a classifier's confusion matrix")
    summary = "compare an engine with its model on fresh inputs"
    command("verify", summary, "engine", "--model", "--shapes", "--threads", "--json")

    sub = command("inspect", "describe a model or an engine", "--json")
    sub.add_argument("path", metavar="MODEL_OR_ENGINE")
    return root
