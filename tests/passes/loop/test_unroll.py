import pytest

from jitcore.passes.loop.unroll import unroll
from tests.passes.checking import check_pass, find, run_pass


def function(stop, attrs=""):
    return f"""
    func "f"(%a: f64[5, 99], %n: i64 in [0, 3]) {{
      forall 0, 5 |%i: i64| {{
        %s: f64 = for 0, {stop}, f64(1.0) {attrs} |%j: i64, %total: f64| {{
          %x: f64 = load %a, %i, %j
          %next: f64 = subtract %x, %total
          yield %next
        }}
        store %s, %a, %i, 0
      }}
    }}"""


def test_a_short_inner_loop_is_written_out_in_order():
    check_pass(
        unroll,
        given=function(2),
        expect="""
        func "f"(%a: f64[5, 99], %n: i64 in [0, 3]) {
          forall 0, 5 |%i: i64| {
            %x: f64 = load %a, %i, 0
            %p: f64 = subtract %x, f64(1.0)
            %y: f64 = load %a, %i, 1
            %q: f64 = subtract %y, %p
            store %q, %a, %i, 0
          }
        }""",
    )


def test_the_first_extreme_still_wins():
    result = run_pass(
        unroll,
        """
        func "f"(%a: f64[30, 3], %out: i64[30]) {
          forall 0, 30 |%i: i64| {
            %best: f64, %at: i64 = forall 0, 3 <combine=["argmin"]> |%j: i64| {
              %x: f64 = load %a, %i, %j
              yield %x, %j
            }
            store %at, %out, %i
          }
        }""",
    )
    assert len(find(result, "forall")) == 1


@pytest.mark.parametrize(("stop", "attrs"), [(99, ""), ("%n", ""), (2, "<checked=true>")])
def test_long_unknown_and_seldom_run_loops_stay(stop, attrs):
    check_pass(unroll, given=function(stop, attrs), rounds=2)


def test_an_outermost_loop_stays():
    check_pass(unroll, given='func "f"(%a: i64[2]) { forall 0, 2 |%i: i64| { store %i, %a, %i } }')


@pytest.mark.parametrize(("size", "loops"), [(8, 1), (100_000, 2)])
def test_the_keys_of_a_large_table_keep_an_iteration_each(size, loops):
    given = f"""
    func "f"(%keys: i64[30, 3], %table: i64[{size}]) {{
      for 0, 30 |%i: i64| {{
        for 0, 3 |%j: i64| {{
          %key: i64 = load %keys, %i, %j
          %row: i64 = bitwise_and %key, 7
          store %i, %table, %row
        }}
      }}
    }}"""
    assert len(find(run_pass(unroll, given, rounds=1), "for")) == loops
