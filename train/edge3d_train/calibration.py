"""Makes a classifier's probabilities mean what they say, and finds when it should not answer."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge3d.io.clouds import pad_clouds
from edge3d_train.checkpoint import Checkpoint
from edge3d_train.data import Dataset
from edge3d_train.models import VOTES, Recognizer

REJECTED_SHARE = 0.1  # Of clouds like the validation data's.
_TEMPERATURES = torch.logspace(-2, 2, 401, dtype=torch.float64)
_BATCH = 32


def calibrated(
    checkpoint: Checkpoint, validation: Dataset, device: torch.device | str = "cpu"
) -> Checkpoint:
    """With a temperature and a threshold for each number of votes, from clouds that it was not
    trained on. Anything but a classifier, and one with too few such clouds, comes back as it is."""
    if (len(validation) + 1) * REJECTED_SHARE < 1:
        return checkpoint
    model = checkpoint.model()
    if not isinstance(model, Recognizer) or model.segments:
        return checkpoint
    truth = torch.tensor(
        [checkpoint.labels.index(validation.class_names[x]) for x in validation.labels]
    )
    calibrations = {}
    for votes in VOTES if model.settings.align_heading else VOTES[:1]:
        model.votes = votes
        scores = _scores(model.to(device), validation.clouds, device)
        temperature = fitted_temperature(scores, truth)
        calibrations[votes] = {
            "temperature": temperature,
            "unknown_below": rejection_threshold((scores / temperature).softmax(1).amax(1)),
        }
    return dataclasses.replace(checkpoint, calibrations=calibrations)


@torch.no_grad()
def _scores(model: Recognizer, clouds: Sequence[np.ndarray], device: torch.device | str) -> Tensor:
    size = _BATCH // model.votes
    batches = (pad_clouds(clouds[start : start + size]) for start in range(0, len(clouds), size))
    return torch.cat([model(torch.from_numpy(x).to(device)) for x in batches]).cpu().double()


def fitted_temperature(scores: Tensor, truth: Tensor) -> float:
    """The divisor of `scores` [n, classes] under which `truth` is likeliest.

    Each label is doubted by 1 / (n + 2), after Laplace's rule of succession. Without that, a few
    clouds that are all answered correctly would make every later answer certain.
    """
    doubt = 1 / (len(truth) + 2)
    losses = [
        functional.cross_entropy(scores / x, truth, label_smoothing=doubt) for x in _TEMPERATURES
    ]
    return float(_TEMPERATURES[torch.stack(losses).argmin()])


def rejection_threshold(confidences: Tensor) -> float:
    """A further cloud of their kind falls below it with a chance of at most REJECTED_SHARE."""
    return float(confidences.kthvalue(int((len(confidences) + 1) * REJECTED_SHARE)).values)
