import pytest

from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.text.parser import parse_function
from jitcore.passes.cpu.time_loops.skew import plan_tiles
from jitcore.passes.cpu.time_loops.tile_time import tile_time
from jitcore.passes.options import Options
from tests.passes.checking import check_pass, find, run_pass
from tests.passes.cpu.time_loops.texts import GRID, LATE, column_copy, function, row_copy, sweep, total

FORCED = {"thread_threshold": 1, "band_rows": 2}
THERE, BACK = sweep(1, "%u", "%v"), sweep(2, "%v", "%u")
WRAP = """%inside: bool = within %i2 + 3, 40
          %next: i64 = select %inside, %i2 + 3, %i2 - 37"""

# For each, by how many rows a tile narrows in a step at its top and at its bottom.
TILED = {
    "there and back": ([THERE, BACK], (2, 2)),
    "from one side": ([sweep(1, "%u", "%v", ["{i}"] * 2), sweep(2, "%v", "%u", ["{i} + 1"] * 2)], (1, 1)),
    "rows that need no others": ([sweep(1, "%u", "%u", ["{i} + 1"] * 2)], (0, 0)),
    "boundaries": ([THERE, row_copy("%v", 0, 38), column_copy("%v"), BACK], (2, 2)),
    "a source in the middle": ([THERE, "store %t, %v, 20, 3", BACK], (2, 2)),
    "a probe": ([THERE, "%seen: i64 = load %v, 17, 3", "store %seen, %out, %t", BACK], (2, 2)),
    "an index that wraps round": ([THERE, sweep(2, "%v", "%u", ["{i}", "%next"], WRAP)], (3, 3)),
    "an error in the middle of a step": ([THERE, LATE, BACK], (2, 2)),
    "a statement of some steps": ([THERE, "%few: bool = less %t, 3", f"if %few {{\n{BACK}\n}} {{\n}}"], (2, 2)),
    "a temporary": ([f"%new: {GRID} = alloc", sweep(1, "%u", "%new"), sweep(2, "%new", "%u", ["{i} + 1"] * 2)], (2, 2)),
}


@pytest.mark.parametrize(("statements", "slopes"), TILED.values(), ids=TILED)
def test_tiles(statements, slopes):
    given = parse_function(text := function(*statements))
    plan = plan_tiles(given.body.ops[0], Aliases(given), Options(**FORCED))
    assert (plan.top.slope, plan.bottom.slope) == slopes
    assert find(run_pass(tile_time, text, rounds=2, **FORCED), "usually")


def test_an_array_that_a_step_makes_has_a_buffer_for_each_step_that_it_lives():
    text = """
    func "f"(%first: i64[40], %second: i64[40], %n: i64 in [0, 9]) {
      %a: i64[40], %b: i64[40] = for 0, %n, %first, %second |%t: i64, %old: i64[40], %now: i64[40]| {
        %new: i64[40] = alloc
        forall 0, 40 |%i: i64| {
          %left: i64 = maximum %i - 1, 0
          %x: i64 = load %now, %left
          %y: i64 = load %old, %i
          %z: i64 = subtract %x, %y
          store %z, %new, %i
        }
        yield %now, %new
      }
      return %a, %b
    }"""
    after = run_pass(tile_time, text, rounds=3, **FORCED)
    assert [op in after.body.ops for op in find(after, "alloc")] == [True] * 3


STAYS = {
    "a distant row": function(THERE, sweep(2, "%v", "%u", ["{i}", "39 - {i}"])),
    "one row for all": function(THERE, sweep(2, "%v", "%u", ["{i}", "0"])),
    "an edge from the middle": function(THERE, row_copy("%v", 0, 20), BACK),
    "a reduction": function(THERE, BACK, total("%u"), "store %total, %out, %t"),
    "an error that depends on the grid": function(
        THERE, BACK, "%x: i64 = load %u, 5, 5", "%fine: bool = less %x, 3", 'check %fine <error="ValueError">'
    ),
    "an error inside a sweep": function(THERE, sweep(2, "%v", "%u", first=LATE)),
    "an error between two stores of one value": function(
        THERE, BACK, "%x: i64 = load %u, 5, 5", "store %x, %u, 5, 6", LATE, "store %x, %u, 5, 7"
    ),
    "a wrap in the middle": function(
        THERE, sweep(2, "%v", "%u", ["{i}", "%next"], WRAP.replace("3, 40", "3, 20").replace("- 37", "- 17"))
    ),
    "a window that slides": """
    func "f"(%u: i64[40]) {
      for 0, 9 |%t: i64| {
        forall 0, 8 |%i: i64| { store %t, %u, 4*%t + %i }
      }
    }""",
    "arrays that overlap": """
    func "f"(%u: i64[40], %v: i64[40]) <overlaps=[[0, 1]]> {
      for 0, 5 |%t: i64| {
        forall 0, 40 |%i: i64| { store %t, %u, %i }
        forall 0, 40 |%j: i64| {
          %x: i64 = load %v, %j
          store %x + 1, %v, %j
        }
      }
    }""",
}


@pytest.mark.parametrize("text", STAYS.values(), ids=STAYS)
def test_stays_because(text):
    check_pass(tile_time, given=text, rounds=0, **FORCED)


def test_a_grid_that_fits_the_nearest_cache_stays():
    check_pass(tile_time, given=function(THERE, BACK), rounds=0)
