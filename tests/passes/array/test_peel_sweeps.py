import pytest

from jitcore.passes.array.peel_sweeps import peel_sweeps
from tests.passes.checking import check_pass, find, run_pass

HEAD = 'func "f"(%y: i64[2, 4], %n: i64 in [0, 4])'


def fill(value, column):
    return f"assign %y, 2 <distinct=true> |%i{value}: i64| {{ yield {value}, %i{value}, {column} }}"


def function(test, stop="%n", head=HEAD):
    return f"""{head} {{
      for 0, {stop} |%t: i64| {{
        %c: bool = {test}
        if %c {{ {fill(5, "%t")} }} {{ {fill(7, "%t")} }}
      }}
    }}"""


def test_the_first_step_leaves_the_loop():
    expect = f"{HEAD} {{ {fill(5, 0)}\nfor 1, 4 |%t: i64| {{ {fill(7, '%t')} }} }}"
    check_pass(peel_sweeps, given=function("equal %t, 0", stop=4), expect=expect)


@pytest.mark.parametrize("test", ["not_equal %t, 0", "greater %t, 0", "less %t, %n - 1", "equal %n - %t, 1"])
def test_no_branch_stays_in_the_loop(test):
    (loop,) = find(run_pass(peel_sweeps, function(test), rounds=8), "for")
    assert not find(loop, "if")


def test_a_tag_that_only_the_first_step_changes():
    given = f"""{HEAD} {{
      %last: i64 = for 0, %n, 0 |%t: i64, %tag: i64| {{
        %c: bool = equal %tag, 0
        if %c {{ {fill(5, "%t")} }} {{ {fill(7, "%t")} }}
        yield 1
      }}
      return %last
    }}"""
    (loop,) = find(run_pass(peel_sweeps, given, rounds=8), "for")
    assert not find(loop, "if")


STAYS = {
    "the step is in the middle": function("equal %t, 1"),
    "two steps differ": function("less %t, 2"),
    "columns are contiguous": function("equal %t, 0", head=HEAD.replace("4],", "4] order[1, 0],")),
}


@pytest.mark.parametrize("given", STAYS.values(), ids=STAYS)
def test_stays_because(given):
    check_pass(peel_sweeps, given=given, rounds=1)
