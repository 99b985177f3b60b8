"""How often the build's check refuses a sound engine, or passes one with a planted fault."""

from collections.abc import Iterator

import onnx

from edge3d import pretrained
from edge3d.checking.reference import Reference
from edge3d.checking.verify import verify
from report import Report
from support import graphs, networks, planted_faults

_SEEDS = 50
_TEST_NETWORKS = ("voxnet", "voxnet-binary", "fastpointnn-binary", "fastpointnn-seg")
_SMALL = {
    "a float point network": planted_faults.smooth_model,
    "float layers that feed signs": planted_faults.sign_model,
    "dynamic int8": lambda: planted_faults.quantized(planted_faults.smooth_model()),
}
# A fault costs 36 runs of the model, so the slower ones get fewer seeds.
_FAULT_SEEDS = dict.fromkeys(_SMALL, 10) | {
    "voxnet-binary-modelnet10": 5,
    "fastpointnn-binary-modelnet40": 1,
}


def models() -> Iterator[tuple[str, onnx.ModelProto]]:
    yield from ((name, make()) for name, make in _SMALL.items())
    yield from ((name, onnx.load(pretrained.path_of(name))) for name in pretrained.names())
    yield from ((f"untrained {x}", onnx.load(networks.exported(x))) for x in _TEST_NETWORKS)


def measure(report: Report) -> None:
    for name, model in models():
        engine = graphs.engine_of(model, int1="binary" in name or "signs" in name)
        reference = Reference(model)
        checks = [verify(engine, reference, seed=seed) for seed in range(_SEEDS)]
        excused, items = sum(x.excused for x in checks), sum(x.items for x in checks)
        case = f"{name}: refusals in {_SEEDS} seeds, with {excused} of {items} inputs excused"
        report.none_of(case, [f"seed {i} {x}" for i, x in enumerate(checks) if not x.passed])
        if seeds := _FAULT_SEEDS.get(name):
            missed = [
                f"{fault}, seed {seed}"
                for fault in planted_faults.FAULTS
                for seed in range(seeds)
                if verify(planted_faults.faulty(engine, fault), reference, seed=seed).passed
            ]
            count = len(planted_faults.FAULTS)
            report.none_of(f"{name}: misses of {count} faults on {seeds} seeds", missed)
