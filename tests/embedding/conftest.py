from pathlib import Path

import pytest

from support import native_builds


@pytest.fixture(scope="session")
def programs():
    return native_builds.against_installed_library("embedding-programs", Path(__file__).parent)
