import json

import pytest

from edge3d.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives its JSON, its text, or with `fails` its message."""
    monkeypatch.chdir(tmp_path)

    def run(command, *paths, fails=False):
        status = main([*command.split(), *map(str, paths)])
        out, err = capsys.readouterr()
        assert status == fails, err
        if fails:
            assert err.startswith("edge3d: ") and err.count("\n") == 1
            return err
        return json.loads(out) if "--json" in command else out

    return run
