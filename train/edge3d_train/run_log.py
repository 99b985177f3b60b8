"""A run's figures: on the terminal, in log.jsonl and, where it is installed, for TensorBoard."""

import json
from importlib.util import find_spec
from pathlib import Path

from edge3d.terminal import note


def log_epoch(folder: Path, epoch: int, epochs: int, figures: dict[str, float]) -> None:
    shown = "  ".join(f"{name} {value:.4g}" for name, value in figures.items())
    note(f"Epoch {epoch}/{epochs}  {shown}")
    with (folder / "log.jsonl").open("a") as log:
        print(json.dumps({"epoch": epoch} | figures), file=log)
    if find_spec("tensorboard"):
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(folder / "tensorboard") as board:
            for name, value in figures.items():
                board.add_scalar(name, value, epoch)
