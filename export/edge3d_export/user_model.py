"""Loads a user's own torch model for `edge3d export 'net.py:Net(40)'`."""

import ast
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edge3d.errors import Error, explained
from edge3d_export import pointnet2_ops

_STATE_KEYS = ("model_state_dict", "state_dict", "model_state", "model")


def is_user_model(source: str) -> bool:
    return ".py:" in source


def load_model(source: str, weights: str | None) -> nn.Module:
    """Runs the file, as Python would, and calls the class or function with literal arguments."""
    stem, _, call_text = source.partition(".py:")
    path = Path(f"{stem}.py")
    with explained(f"cannot read {call_text!r}", "Write a call with plain values: Net(40, k=20)"):
        call = ast.parse(call_text if "(" in call_text else f"{call_text}()", mode="eval").body
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name), "it is not a call"
        args = [ast.literal_eval(x) for x in call.args]
        kwargs = {x.arg or "": ast.literal_eval(x.value) for x in call.keywords}

    pointnet2_ops.install()
    sys.path[:0] = [str(path.resolve().parent), str(Path.cwd())]
    with explained(f"cannot make {source}", "Check that it runs in Python."):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        model = getattr(module, call.func.id)(*args, **kwargs)
    if not isinstance(model, nn.Module):
        raise Error(
            f"{source} gives a {type(model).__name__}. Name a torch module's class or maker."
        )
    if weights:
        with explained(f"cannot load {weights} into the model", "Give a file of its state dict."):
            model.load_state_dict(_state_dict(torch.load(weights, "cpu", weights_only=True)))
    return model


def _state_dict(saved: dict[str, Any]) -> dict[str, Any]:
    """Training scripts nest it, and DataParallel puts "module." before each name."""
    state = next((saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), dict)), saved)
    is_wrapped = all(name.startswith("module.") for name in state)
    return {name.removeprefix("module."): x for name, x in state.items()} if is_wrapped else state
