"""Runs the Python examples of each page in order, as one script that has imported NumPy and jitcore."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jitcore
from tests.backends.cuda.conftest import missing_gpu

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


def script_of(text):
    """Everything but the examples becomes blank lines, so that a traceback gives the line in the page."""
    script = ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    script = script_of(page.read_text("utf-8"))
    if re.search(r'"cuda"|to_device', script) and (reason := missing_gpu()):
        pytest.skip(reason)
    for module in re.findall(r"^(?:import|from) ([\w.]+)", script, re.MULTILINE):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / f"{page.stem}_examples.py"
    path.write_text(script, "utf-8")
    runpy.run_path(str(path), {"np": np, "jitcore": jitcore})


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose_of(page))):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
