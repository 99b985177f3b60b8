import gc
import os
from pathlib import Path

import pytest
import torch

from support import devices

# Test workers already fill the cores.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(100_000)  # Collecting takes an eighth of an export's time otherwise.


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("EDGE3D_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"needs the outside data in {folder}; set EDGE3D_SHARED")
    return folder.resolve()


@pytest.fixture(params=devices.KERNELS)
def on_every_kernel(request):
    with devices.running_on(request.param) as device:
        yield device


@pytest.fixture(params=devices.EVERYWHERE)
def everywhere(request):
    with devices.running_on(request.param) as device:
        yield device
