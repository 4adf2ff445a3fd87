"""The Python in the README and the docs runs. A page's blocks share one namespace."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run.*\n)?```python\n((?s:.*?))^```", re.MULTILINE)
GIVENS = "from tests.support.agents import Scripted, read_file\nmodel, tools = Scripted(), [read_file]\n"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    blocks = BLOCK.findall(page.read_text())
    for _, code in blocks:
        compile(code, page.name, "exec")
    script = tmp_path / "example.py"
    script.write_text(GIVENS + "\n".join(code for skipped, code in blocks if not skipped))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
