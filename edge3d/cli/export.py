"""edge3d export"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from edge3d.cli.output import print_json
from edge3d.errors import import_extra
from edge3d.files import refuse_overwriting
from edge3d.sample_inputs import DEFAULT_POINTS, random_object
from edge3d.terminal import format_bytes, say


def main(arguments: Namespace) -> None:
    torch = import_extra("torch", "train")
    from edge3d_export import export
    from edge3d_train.checkpoint import Checkpoint

    refuse_overwriting(Checkpoint.locate(arguments.checkpoint), arguments.output)
    checkpoint = Checkpoint.load(arguments.checkpoint)
    model = checkpoint.model()
    rng = np.random.default_rng(1)
    example = torch.tensor(np.stack([random_object(DEFAULT_POINTS, rng) for _ in range(2)]))
    check = export(
        model, example, arguments.output, labels=checkpoint.labels, output_names=model.output_names
    )
    size = Path(arguments.output).stat().st_size
    if arguments.json:
        print_json({"path": arguments.output, "file_bytes": size, "check": check})
    else:
        say(f"Wrote {arguments.output} ({format_bytes(size)}). Against torch, {check}.")
