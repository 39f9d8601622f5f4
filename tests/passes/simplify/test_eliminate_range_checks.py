import pytest

from jitcore.passes.simplify.eliminate_range_checks import eliminate_range_checks
from tests.passes.checking import check_pass, find, run_pass

HEAD = 'func "f"(%a: i64[2, 4], %first: i64 in [-1, 2], %n: i64 in [0, 6], %flag: bool)'
STATEMENT = """
    assign %a, 2 <distinct=true> |%i: i64| {
      %x: i64 = load %a, %i, 0
      %y: i64 = bitwise_xor %x, %t
      yield %y, %i, INDEX
    }"""


def check(index="%t", name="%ok", error="IndexError"):
    return f'{name}: bool = within {index}, 4\ncheck {name}, {index} <error="{error}">\n'


def function(before, index="%t", after="", start="%first"):
    return f"{HEAD} {{ for {start}, %n |%t: i64| {{\n{before}{STATEMENT.replace('INDEX', index)}\n{after} }} }}"


def test_the_loop_ends_before_the_step_that_fails():
    check_pass(
        eliminate_range_checks,
        given=function(check(), start="0"),
        expect=f"""{HEAD} {{
          %end: i64 = minimum %n, 4
          for 0, %end |%t: i64| {{
            %unused: bool = within %t, 4
            {STATEMENT.replace("INDEX", "%t")}
          }}
          %fails: bool = less %end, %n
          if %fails {{
            {check("%end")}
          }} {{ }}
        }}""",
    )


ELIMINATED = {
    "the first step may fail": (check(), "%t"),
    "the index falls": (check("-%t + 2"), "-%t + 2"),
    "a later check fails sooner": (check() + check("%t + 1", "%next", "ValueError"), "%t + 1"),
    "one is the same in every step": (check() + 'check %flag <error="ValueError">\n', "%t"),
}


@pytest.mark.parametrize("case", ELIMINATED)
def test_errors_and_the_writes_before_them_stay(case):
    (loop,) = find(run_pass(eliminate_range_checks, function(*ELIMINATED[case]), rounds=12), "for")
    assert not find(loop, "check")


STAYS = {
    "the caller sees a write before it": function("", "0", check()),
    "the steps are independent": function(check()).replace("%i, 0", "%i, %t"),
    "the index is data": function("%k: i64 = load %a, 1, 1\n" + check("%k"), "%k"),
    "the index skips": function(check("2*%t"), "2*%t"),
    "it is no comparison": function('%ok: bool = not_equal %t, 2\ncheck %ok <error="ValueError">\n', "0"),
    "another error may come first": function(
        f"if %flag {{\n{check('%t + 1', '%next', 'ValueError')}}} {{ }}\n{check()}"
    ),
}


@pytest.mark.parametrize("given", STAYS.values(), ids=STAYS)
def test_stays_because(given):
    check_pass(eliminate_range_checks, given=given, rounds=1)
