"""Draws the README's chart from the ModelNet40 runs of scripts/train-models."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from accuracy import engine_of, evaluate, pack
from edge3d import Engine
from harness import in_rotation, medians, real_clouds

_NETWORKS = {
    "voxnet": "VoxNet",
    "lightnet": "LightNet",
    "voxnetplus": "VoxNetPlus",
    "fastpointnn": "FastPointNN",
}
_FORMS = {"-binary": ("1-bit", "#2a7de1", "o"), "": ("float", "#e69f00", "s")}


def measure() -> dict[tuple[str, str], tuple[float, float]]:
    """Milliseconds and accuracy in per cent, by network and form."""
    calls, accuracies = {}, {}
    for network in _NETWORKS:
        shapes = "modelnet40_points" if network == "fastpointnn" else "modelnet40_voxels"
        clouds = real_clouds(shapes, 128)
        for form in _FORMS:
            run = f"{network}{form}-modelnet40"
            calls[network, form] = in_rotation(Engine(engine_of(run)), clouds)
            accuracies[network, form] = evaluate(run, pack(shapes))["accuracy"]
    return {key: (1e3 * x, 100 * accuracies[key]) for key, x in medians(calls, 1).items()}


def main() -> None:
    points = measure()
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for form, (label, colour, marker) in _FORMS.items():
        places = [points[network, form] for network in _NETWORKS]
        axes.scatter(*zip(*places, strict=True), c=colour, marker=marker, label=label, zorder=2)
        for title, place in zip(_NETWORKS.values(), places, strict=True):
            axes.annotate(title, place, (7, -3), textcoords="offset points", fontsize=9)
    axes.set(xscale="log", xlabel="Latency on one core, ms", ylabel="ModelNet40 accuracy, %")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15, 0.1)
    axes.grid(color="0.92", which="both")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "edge3d"}):
        figure.savefig(Path(__file__).parents[1] / "docs/accuracy.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
