import numpy as np

import edge3d
from support import networks


def test_a_class_that_only_intensity_shows_is_learnt_and_told_from_files(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, level in (("dark", 10), ("bright", 200)):
        for index in range(10):
            cloud = np.c_[networks.objects(40, seed=index)[0], level + rng.integers(40, size=40)]
            path = tmp_path / f"data/{name}/{'train' if index > 1 else 'test'}/{index}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(path, cloud, delimiter=",", header="x,y,z,intensity", comments="")
    small = "--set model.width=0.125 --set batch_size=8 --set optimizer.rate=0.01 --epochs 8"
    cli(f"train fastpointnn-intensity-sydney --data data -o run {small}")
    cli("export run")
    cli("build model.onnx --backend onnxruntime")
    (port,) = edge3d.Engine("engine.plan").manifest.inputs
    assert port.fields == ["x", "y", "z", "intensity"] and port.absent_rows_safe and port.is_centred
    assert cli("eval engine.plan --data data --corrupt strays --json")["accuracy"] == 1
    found = cli("run engine.plan --json data/dark/test/0.csv data/bright/test/0.csv")
    assert [x["label"] for x in found] == ["dark", "bright"]
    np.save("bare.npy", cloud[:, :3])
    assert "has no intensity" in cli("run engine.plan bare.npy", fails=True)
