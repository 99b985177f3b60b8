"""FastPointNN through `Engine` against its plain export and the best mix of other tools.

One thread, batch 1, ModelNet clouds of 1024 points.
"""

import fpsample
import numpy as np

import peers
from edge3d import ops
from edge3d_train import data, models
from edge3d_train.recipe import ModelSettings
from harness import SHARED, Report, calibrated, engine_of, exported, fastest, in_rotation, medians
from plain_fastpointnn import PlainFastPointNN


def main() -> None:
    batch = ops.normalize(np.stack(data.load(SHARED / "data/modelnet10_points.npz").clouds[::300]))
    clouds = list(batch[:, None])
    report = Report()
    real, binary = (
        calibrated(models.Recognizer(ModelSettings("fastpointnn", b), 40), batch)
        for b in (False, True)
    )
    engines = {
        "float": engine_of(exported(real, batch[:2], "float")),
        "1-bit": engine_of(exported(binary, batch[:2], "binary"), int1=True),
    }
    plain = peers.onnx_runtime(
        peers.plain_export(PlainFastPointNN(real.network), clouds[:1], "whole")
    )
    expected = engines["float"](clouds[0])
    np.testing.assert_allclose(plain(clouds[0]), expected, atol=0.05 * np.abs(expected).max())

    def sample(cloud: np.ndarray) -> np.ndarray:
        return fpsample.bucket_fps_kdline_sampling(cloud[0], 512, h=4).astype(np.int64)[None]

    calls = {name: in_rotation(engine, clouds) for name, engine in engines.items()}
    calls["plain export, ONNX Runtime"] = in_rotation(plain, clouds)
    for form, per_point in (("paper's form", False), ("per-point form", True)):
        path = peers.plain_export(
            PlainFastPointNN(real.network, per_point), [clouds[0], sample(clouds[0])], form
        )
        for name, run in peers.float_runtimes(path, with_bf16=False).items():
            calls[f"{form}, fpsample and {name}"] = in_rotation(
                lambda x, run=run: run(x, sample(x)), clouds
            )
    times = medians(calls)

    for name, plain_target, mix_target in (("float", 5, 2), ("1-bit", 25, None)):
        case = f"FastPointNN, {name}"
        report.compare(case, times[name], fastest(times, "plain"), plain_target)
        report.compare(case, times[name], fastest(times, "paper"), mix_target)
        report.compare(case, times[name], fastest(times, "per-point"))
    report.exit()


if __name__ == "__main__":
    main()
