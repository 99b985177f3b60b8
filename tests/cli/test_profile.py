import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import onnx
import pytest

from edge3d import pretrained
from edge3d.cli import main, profile
from edge3d.terminal import format_bytes
from support import networks, planted_faults

SHIPPED = "voxnet-binary-modelnet10"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_profile_finds_its_source_model_or_says_that_it_is_gone(cli, backend):
    shutil.copy(pretrained.path_of(SHIPPED), "model.onnx")
    cli(f"build model.onnx --int1 -o out/engine.plan --backend {backend}")
    report = cli("profile out/engine.plan --seconds 0.1 --batch 2 --json")
    engine, baseline = report["engine"], report["baselines"][0]
    assert baseline["weight_bytes"] > 27 * engine["weight_bytes"]
    names = [name for x in engine["layers"] for name in x["name"].split(" + ")]  # Some merge.
    assert names == ["dropstrays", "alignheading", "voxelize", "conv1", "conv2", "fc1", "fc2"]
    assert engine["footprint"]["peak_host_bytes"] > 0 and report["shapes"] == "points:2x2048x3"

    Path("model.onnx").rename("moved.onnx")
    assert "No float baseline: the engine's source model, ../model.onnx, is gone" in cli(
        "profile out/engine.plan --seconds 0.1"
    )
    assert "matches" in cli("verify out/engine.plan --model moved.onnx")
    shutil.copy(networks.exported("voxnet-binary"), "model.onnx")
    assert "has changed" in cli("verify out/engine.plan", fails=True)


def test_the_report_compares_engines_and_keeps_names_as_text(cli):
    name = '<script src=x></script><img src="{{ 7 * 7 }}">'
    model = onnx.load(pretrained.path_of(SHIPPED))
    next(node for node in model.graph.node if node.name == "conv1").name = name
    onnx.save(model, "model.onnx")
    cli("build model.onnx --int1 -o <u>.plan")
    cli("build model.onnx -o float.plan")
    report = cli("profile <u>.plan float.plan --seconds 0.05 --batch 3 --report page.html --json")
    own, (other,), (baseline, *_) = report["engine"], report["others"], report["baselines"]
    assert list(report["speedups"]) == ["float.plan", "float fp32"]
    assert report["speedups"]["float.plan"] == other["latency"]["median"] / own["latency"]["median"]
    assert list(own["throughput_by_batch"])[:4] == ["1", "2", "3", "4"]
    assert baseline["throughput_by_batch"]["3"] == baseline["throughput"]

    page = Page("page.html")
    assert name in page.text and "Profile of <u>.plan" in page.text
    assert not page.tags & {"script", "img", "u", "link"} and not page.attributes & {"src", "href"}
    assert (
        f"{own['throughput']:,.0f} /s" in page.text
        and format_bytes(own["weight_bytes"]) in page.text
    )
    assert "would overwrite" in cli("profile float.plan --report float.plan", fails=True)


def test_a_fixed_first_axis_is_not_taken_for_a_batch(cli):
    graph = "g (float[500, 3] x) => (float[500, 3] y) { t = Tanh (x) y = Sin (t) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}'), "m.onnx")
    cli("build m.onnx")
    report = cli("profile engine.plan --seconds 0.05 --report page.html --json")
    assert list(report["engine"]["throughput_by_batch"]) == ["1"]
    assert report["engine"]["activation_bytes"] == 500 * 3 * 4


def test_limits_fail_the_command_after_the_figures_are_written(cli, capsys):
    cli(f"build {SHIPPED} --int1")
    command = "profile engine.plan --seconds 0.05 --json"
    assert cli(f"{command} --max-latency 60s --max-memory 8GB")["over_limits"] == []
    assert main(f"{command} --max-latency 0.1us --max-memory 1kB --report page.html".split()) == 1
    out, err = capsys.readouterr()
    latency, memory = json.loads(out)["over_limits"]
    assert latency.endswith("limit of 0.1 µs") and memory.endswith("limit of 1.0 kB")
    assert latency in err and memory in err and latency in Page("page.html").text
    assert "us, µs, ms, s" in cli("profile engine.plan --max-latency 2MB", fails=True)
    assert "positive number" in cli("profile engine.plan --max-memory 0", fails=True)


@pytest.mark.parametrize(
    ("latency", "seconds", "memory", "size"),
    [("2", 2e-3, "64", 64e6), ("500us", 5e-4, "1.5 GiB", 3 * 2**29), ("1e-3s", 1e-3, "9kb", 9e3)],
)
def test_units_of_limits(latency, seconds, memory, size):
    assert (profile.duration(latency), profile.size(memory)) == pytest.approx((seconds, size))


def test_a_quantized_model_is_not_its_own_float_baseline(cli):
    onnx.save(model := planted_faults.smooth_model(), "float.onnx")
    onnx.save(planted_faults.quantized(model), "int8.onnx")
    cli("build int8.onnx")
    alone = cli("profile engine.plan --seconds 0.05 --json")
    assert alone["baselines"] == [] and "already quantised" in alone["no_baseline"]
    assert cli("profile engine.plan --seconds 0.05 --model float.onnx --json")["baselines"]
