"""Loads a user's own torch model for `edge3d export 'net.py:Net(40)'`."""

import ast
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from edge3d.errors import Error, explained
from edge3d_export import extensions
from edge3d_export.portable_calls import PortableCalls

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

    extensions.install()
    with explained(f"cannot make {source}", "Check that it runs in Python."):
        maker = getattr(_imported(path.resolve()), call.func.id)
        with PortableCalls():
            model = maker(*args, **kwargs)
    if not isinstance(model, nn.Module):
        raise Error(
            f"{source} gives a {type(model).__name__}. Name a torch module's class or maker."
        )
    if weights:
        with explained(f"cannot load {weights} into the model", "Give a file of its state dict."):
            model.load_state_dict(_state_dict(torch.load(weights, "cpu", weights_only=True)))
    return model


def _imported(path: Path) -> ModuleType:
    """As a script, with its folder and the current one on the path, unless it needs its package."""
    nodes = ast.walk(ast.parse(path.read_bytes()))
    is_relative = any(isinstance(x, ast.ImportFrom) and x.level for x in nodes)
    top = next((x for x in path.parents[:2] if x.name == path.stem), None)
    top = top or (path.parent if is_relative else None)
    name = path.stem
    sys.path.insert(0, str(Path.cwd()))
    if top:
        while (top.parent / "__init__.py").is_file():
            top = top.parent
        package = ".".join(path.parent.relative_to(top.parent).parts)
        name = f"{package}.{name}"
        sys.path.insert(0, str(top.parent))
        importlib.import_module(package)  # Before the file can shadow it.
    sys.path.insert(0, str(path.parent))
    if top and name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _state_dict(saved: dict[str, Any]) -> dict[str, Any]:
    """Training scripts nest it, and DataParallel puts "module." before each name."""
    state = next((saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), dict)), saved)
    is_wrapped = all(name.startswith("module.") for name in state)
    return {name.removeprefix("module."): x for name, x in state.items()} if is_wrapped else state
