import pytest

from support import devices


@pytest.fixture(params=[x for x in devices.KERNELS if x.endswith(":large") and "cuda" not in x])
def on_every_tree(request):
    """The CPU kernels that search a tree, on every instruction set."""
    with devices.running_on(request.param):
        yield
