import numpy as np

from support import graphs


def test_an_image_is_classified_from_its_array(cli, tmp_path):
    text = "net (float[n, 3, 20, 20] x) => (float[n, 3] y) { y = ReduceMean <keepdims = 0> (x, z) }"
    plan = graphs.saved_plan(graphs.from_text(text, z=[2, 3]), tmp_path)
    image = np.ones((3, 20, 20)) * [[[1]], [[5]], [[2]]]
    np.save("one.npy", image), np.save("two.npy", [image, image])
    assert cli("run --json", plan, "one.npy")[0]["label"].endswith("1")
    assert "holds a batch" in cli("run", plan, "two.npy", fails=True)
