import pytest

from jitcore.passes.cpu.interchange_sweeps import interchange_sweeps
from tests.passes.checking import check_pass

SWEEP, ROWS = "for 0, 3 |%t: i64|", "forall 0, 33 |%i: i64|"


def function(outer=SWEEP, inner=ROWS, source="%i, %t", order="", before="", inside=""):
    return f"""
    func "f"(%y: i64[34, 4]{order}, %w: i64[3]) {{
      {outer} {{
        {before}
        {inner} {{
          {inside}
          %old: i64 = load %y, {source}
          %new: i64 = bitwise_xor %old, {"%s" if before or inside else 5}
          store %new, %y, %i, %t + 1
        }}
      }}
    }}"""


def test_each_row_is_finished_in_turn():
    check_pass(interchange_sweeps, given=function(), expect=function(ROWS, SWEEP), rounds=1)


def test_the_scalars_of_a_step_go_with_it():
    load = "%s: i64 = load %w, %t"
    check_pass(interchange_sweeps, given=function(before=load), expect=function(ROWS, SWEEP, inside=load), rounds=1)


KEPT = {
    "a row needs its neighbour": {"source": "%i + 1, %t"},
    "every row needs the first": {"before": "%s: i64 = load %y, 0, %t"},
    "columns are contiguous": {"order": " order[1, 0]"},
    "few rows": {"inner": "forall 0, 8 |%i: i64|"},
    "a triangle": {"inner": "forall %t, 33 |%i: i64|"},
    "it may raise": {"inside": '%s: i64 = load %w, %t\n%ok: bool = less %s, %i\ncheck %ok <error="ValueError">'},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_order_stays(reason):
    check_pass(interchange_sweeps, given=function(**KEPT[reason]), rounds=1)
