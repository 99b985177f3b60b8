"""The manual's Python blocks and `$` commands run, and its links lead somewhere."""

import re
import shlex

import pytest

from edge3d.cli import main
from support.native_builds import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, {})
    for command in re.findall(r"^\$ edge3d (.*)", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0, command
