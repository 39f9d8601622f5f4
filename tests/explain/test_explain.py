"""Reports, as text and as a page."""

import html
import json
import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest

import jitcore
from jitcore.cli import demo_programs

X = np.ones((1000, 1000))
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def centre(x):
    return x - x.mean(axis=0)


def model(x):
    y = np.partition(centre(x), 1)
    return np.exp(y)


def test_the_text_shows_each_lines_kernels():
    text = str(jitcore.jit(model).explain(X))
    assert re.search(r"K1 K2 L1 +\d+ \|     y = np.partition\(centre\(x\), 1\)", text)
    assert re.search(r"K1 K2 +\d+ \|     return x - x.mean\(axis=0\)", text)
    assert re.search(r"K3  fused_exp\n    vectorised in \d+ lanes\n    threaded", text)
    assert "L1  library call: partition" in text
    assert "not fused with the kernel before: one reduces down columns" in text
    assert "not fused with the kernel before: a library call runs between them" in text


def test_the_text_says_why_a_loop_is_serial():
    text = str(jitcore.jit(demo_programs.moving_average).explain(np.ones(100), 0.5))
    assert "not threaded: it has too little work" in text
    assert "runs in order: one iteration may touch an element that another writes" in text


ACTIVATION = np.tanh


def layer(x, options, factor=1.0):
    return ACTIVATION(x).sum(axis=options["axis"]) * factor


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ((X[:5, :4].copy(), {"axis": 0}), "x.shape[0] was 4, and is now 5"),
        ((np.ones((4, 4), "f4"), {"axis": 0}), "x was a 2-d float64 array, and is now a 2-d float32 array"),
        ((np.ones((4, 4)).T, {"axis": 0}), "x was contiguous in C order, and is now contiguous in Fortran order"),
        ((np.ones((4, 4)), {"axis": 1}), "options['axis'] was 0, and is now 1"),
        ((np.ones((4, 4)), {"axis": 0}, 2.0), "it was called with (_, _), and now with (_, _, _)"),
    ],
)
def test_why_an_argument_recompiled(args, reason):
    compiled = jitcore.jit(layer)
    compiled(np.ones((4, 4)), {"axis": 0})
    compiled(*args)
    report = compiled.explain(*args)
    assert report.recompilations == [reason]
    assert str(report).endswith(f"recompiled because {reason}")


def test_why_a_global_recompiled(monkeypatch):
    compiled = jitcore.jit(layer)
    compiled(X, {"axis": 0})
    monkeypatch.setitem(globals(), "ACTIVATION", np.exp)
    compiled(X, {"axis": 0})
    assert compiled.explain(X, {"axis": 0}).recompilations == ["the global ACTIVATION was tanh, and is now exp"]


MARKUP = "</script><!--<img src=x onerror=\"document.title='run'\"> $data &amp;"
SOURCE = f"""\
import numpy as np
def two(x):
    y = np.partition(np.exp(x), 1)  # {MARKUP}
    return np.sqrt(y)
"""
CLICKS = """<script>
const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
const state = () => ({
  source: texts("#source .chosen"), ir: texts("#ir .chosen"),
  cards: texts(".card.chosen b"), machine: texts("#machine"),
});
const row = (pane, text) => [...document.querySelectorAll(`${pane} .row`)].find((x) => x.textContent.includes(text));
const choose = (id, index) => Object.assign(document.getElementById(id), { selectedIndex: index }).onchange();
const seen = {};
row("#source", "np.sqrt").click();
seen.line = state();
choose("stage", 0);
seen.traced = state();
row("#ir", "= exp").click();
choose("language", 1);
seen.op = state();
seen.images = document.images.length;
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def report(tmp_path):
    (tmp_path / "<b>.py").write_text(SOURCE)
    return jitcore.jit(runpy.run_path(str(tmp_path / "<b>.py"))["two"]).explain(X)


def test_the_page_is_self_contained_and_holds_no_markup_of_the_users(report, tmp_path):
    report.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert not re.search(r"<img|<b>|<link|<script src|https?://", page)
    assert (
        html.unescape(re.fullmatch(r'<iframe sandbox=.* srcdoc="([^"]*)"></iframe>', report._repr_html_())[1]) == page
    )


@pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")
def test_a_click_links_source_ir_and_assembly(report, tmp_path):
    page = tmp_path / "report.html"
    report.save_html(page)
    page.write_text(page.read_text().replace("</body>", f"{CLICKS}</body>"))
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path / 'browser'}"]
    dom = subprocess.run([CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout, re.DOTALL)[1]))

    assert seen["line"]["cards"] == ["fused_sqrt"]
    assert "sqrt" in seen["line"]["machine"][0].partition("\n")[2]
    for stage, loop in [("line", "kernel"), ("traced", "map")]:
        ir = "\n".join(seen[stage]["ir"])
        assert loop in ir and "= sqrt" in ir and "= exp" not in ir
    assert seen["op"]["source"][0].endswith(MARKUP)
    assert re.match(r"define .*@fused_exp", seen["op"]["machine"][0])
    assert seen["images"] == 0
