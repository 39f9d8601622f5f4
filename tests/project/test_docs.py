"""Runs the Python examples of each page in order, as one script that has imported NumPy and jitcore.

A block of text right after an example is what it prints. An example that is marked `python gpu` needs a GPU.
"""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jitcore
from tests.backends.cuda.conftest import missing_gpu

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(
    r"^```python(?P<gpu> gpu)?\n(?P<code>.*?)^```$(\n```text\n(?P<output>.*?)^```$)?", re.MULTILINE | re.DOTALL
)
# What depends on the machine or on where the script lies: paths, and numbers that count lines, lanes, time or bytes.
VARYING = re.compile(
    r"\S*\.py\b(:\d+)?|\d+ \||(line|in|vectorize \w+) \d+( and \d+)*|[\d.]+ +([mun]?s|[KMG]?i?B)\b|\s+"
)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


def script_of(text, examples):
    """Everything but the examples becomes blank lines, so that a traceback gives the line in the page."""
    script = ""
    for example in examples:
        script += "\n" * (text.count("\n", 0, example.start("code")) - script.count("\n")) + example["code"]
    return script


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    examples = [example for example in EXAMPLE.finditer(text) if not (example["gpu"] and missing_gpu())]
    script = script_of(text, examples)
    for module in re.findall(r"^(?:import|from) ([\w.]+)", script, re.MULTILINE):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / f"{page.stem}_examples.py"
    path.write_text(script, "utf-8")
    runpy.run_path(str(path), {"np": np, "jitcore": jitcore})
    printed = {VARYING.sub("", line) for line in capsys.readouterr().out.splitlines()}
    shown = [line for example in examples for line in (example["output"] or "").splitlines() if line != "..."]
    assert [line for line in shown if VARYING.sub("", line) not in printed] == []


def test_the_interface_page_lists_every_public_name():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(jitcore.__all__) <= set(listed)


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


def test_the_files_that_are_named_exist():
    folders = [ROOT / name for name in ("jitcore", "passes", "backends", "tests", "bench", "tools", "examples", "docs")]
    paths = {f"/{path.relative_to(ROOT).as_posix()}" for folder in folders for path in (folder, *folder.rglob("*"))}
    named = {(page.name, name) for page in PAGES for name in re.findall(r"`([\w/]+(?:\.py|/))`", prose_of(page))}
    assert [x for x in named if not any(path.endswith(f"/{x[1].rstrip('/')}") for path in paths)] == []
