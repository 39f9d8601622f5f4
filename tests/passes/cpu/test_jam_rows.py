import pytest

from jitcore.passes.cpu.autoschedule.jam_rows import jam_rows
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(jam_rows)


def function(rows="%n", depth="40", factor="%v, %j", ending="store %s, %out, %i"):
    return f"""
    func "f"(%n: i64 in [0, 13], %m: i64[13, 40], %v: i64[40], %out: i64[13], %c: bool) {{
      forall 0, {rows} |%i: i64| {{
        %s: i64 = forall 0, {depth} <combine=["add"]> |%j: i64| {{
          %x: i64 = load %m, %i, %j
          %y: i64 = load {factor}
          %p: i64 = multiply %x, %y
          yield %p
        }}
        {ending}
      }}
    }}"""


ADD_IN_PLACE = "%old: i64 = load %out, %i\n %new: i64 = add %old, %s\n store %new, %out, %i"


@pytest.mark.parametrize("changes", [{}, {"rows": "12", "ending": ADD_IN_PLACE}], ids=["any rows", "whole groups"])
def test_several_rows_share_each_load_of_the_vector(changes):
    _, sums = find(run_pass(PASS, function(**changes)), "forall")
    assert len(sums.results) > 1 and len(find(sums, "load")) == len(sums.results) + 1


def sums_of_all(depth):
    return f"""
    func "f"(%v: i64[{depth}], %out: i64[8]) {{
      forall 0, 8 |%i: i64| {{
        %s: i64 = forall 0, {depth} <combine=["add"]> |%j: i64| {{
          %x: i64 = load %v, %j
          %p: i64 = minimum %x, %i
          yield %p
        }}
        store %s, %out, %i
      }}
    }}"""


def test_rows_with_no_data_of_their_own_share_only_what_is_not_cached():
    _, sums = find(run_pass(PASS, sums_of_all(20_000), rounds=0), "forall")
    assert len(sums.results) == 4 and len(find(sums, "load")) == 1
    check_pass(PASS, given=sums_of_all(40), rounds=1)


def few_rows(row):
    return f"""
    func "f"(%m: i64[3, 40], %out: i64[3, 40]) {{
      forall 0, 3 |%i: i64| {{
        forall 0, 40 |%j: i64| {{
          %x: i64 = load %m, {row}, %j
          %p: i64 = multiply %x, %i
          store %p, %out, %i, %j
        }}
      }}
    }}"""


def test_a_few_rows_that_read_the_same_become_one_loop():
    (loop,) = find(run_pass(PASS, few_rows("0")), "forall")
    assert len(find(loop, "load")) == 1 and len(find(loop, "store")) == 3
    check_pass(PASS, given=few_rows("%i"), rounds=1)


STAYS = {
    "the last row could not be done twice": {"ending": ADD_IN_PLACE},
    "the rows have no factor in common": {"factor": "%m, %i, %j"},
    "the rows differ in length": {"depth": "%i + 27"},
    "the sums are short": {"depth": "3"},
    "it may raise": {"ending": 'check %c <error="ValueError">'},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(PASS, given=function(**changes), rounds=2)


def test_short_rows_are_left_to_lanes_if_much_follows_their_sum():
    ending = "%g: i64 = gcd %s, 12\n %h: i64 = lcm %g, 5\n store %h, %out, %i"
    check_pass(PASS, given=function(ending=ending), rounds=1)
