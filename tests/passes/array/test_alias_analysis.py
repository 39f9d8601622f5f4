from unittest import mock

import numpy as np

import jitcore
from jitcore.cli import main
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.passes.array import alias_analysis

ANNOTATED = """\
// %0: an input; may overlap %1, %10; visible to the caller
// %1: an input; may overlap %0, %10; visible to the caller
// %2: an input; overlaps no other buffer; visible to the caller
func "f"(%0: f64[4], %1: f64[4], %2: f64[4], %3: bool) <overlaps=[[0, 1]]> {
  // %4: a view of %0; may overlap %1, %10; visible to the caller
  %4: f64[3] = view %0 |%5: i64| {
    yield %5 + 1
  }
  // %6: a new buffer; overlaps no other buffer; private
  %6: f64[4] = alloc
  // %7: a new buffer; overlaps no other buffer; visible to the caller
  %7: f64[4] = alloc
  publish %7 <slot=0>
  // %8: a new buffer; may overlap %9; private until it is returned
  %8: f64[4] = alloc
  // %9: passed on by `call`; may overlap %8; private until it is returned
  %9: f64[4] = call %8 <name="squeeze", views=true>
  // %10: passed on by `if`; may overlap %0, %1; visible to the caller
  %10: f64[4] = if %3 {
    yield %0
  } {
    // %11: a new buffer; overlaps no other buffer; private
    %11: f64[4] = alloc
    yield %11
  }
  return %9
}
"""

SWAPPED = """
func "f"(%n: i64) {
  %a: f64[4] = alloc
  %b: f64[4] = alloc
  %p: f64[4], %q: f64[4] = for 0, %n, %a, %b |%i: i64, %x: f64[4], %y: f64[4]| { yield %y, %x }
}"""


def test_opt_prints_the_findings_and_reads_them_back(tmp_path, capsys):
    plain = "".join(line for line in ANNOTATED.splitlines(keepends=True) if "//" not in line)
    assert format_function(parse_function(ANNOTATED), locations=False) == plain
    (tmp_path / "f.ir").write_text(plain)
    assert main(["opt", str(tmp_path / "f.ir"), "--no-locations", "--passes", "alias_analysis"]) == 0
    assert capsys.readouterr().out == ANNOTATED


def test_buffers_that_a_loop_swaps_never_overlap_each_other():
    text = alias_analysis.format_aliases(parse_function(SWAPPED))
    assert all(f"// %{k}: passed on by `for`; may overlap %1, %2; private\n" in text for k in (3, 4, 6, 7))


def test_a_long_list_is_cut():
    allocs = "".join(f"%a{k}: f64[4] = alloc\n" for k in range(15))
    text = alias_analysis.format_aliases(parse_function(f'func "f"() {{ {allocs} %r: f64[4] = unpin 0, 0 }}'))
    assert "%10, %11 and 3 more; private" in text


def shift(a, b):
    a[1:] += b[1:]


def test_only_a_dump_pays_for_the_findings(tmp_path, monkeypatch):
    a = np.arange(9.0)
    with mock.patch.object(alias_analysis, "_Findings", side_effect=AssertionError):
        jitcore.jit(shift, strict=True, cache=False)(a[1:], a[:-1])
    monkeypatch.setenv("JITCORE_DUMP", str(tmp_path))
    jitcore.jit(shift, strict=True)(a[1:], a[:-1])
    (dumped,) = tmp_path.glob("*-alias_analysis.ir")
    assert dumped.read_text().startswith("// %0: an input; may overlap %1; visible to the caller\n")
