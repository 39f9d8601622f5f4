import pytest

from jitcore.passes.simplify.hoist_checks import hoist_checks
from tests.passes.checking import check_pass, find, run_pass


def test_one_test_picks_a_loop_without_the_check():
    check_pass(
        hoist_checks,
        given="""
        func "f"(%a: f64[4], %n: i64 in [-1, 6]) {
          for 0, %n |%i: i64| {
            %ok: bool = within %i, 4
            check %ok <error="IndexError">
            store f64(1.0), %a, %i
          }
        }""",
        expect="""
        func "f"(%a: f64[4], %n: i64 in [-1, 6]) {
          %fits: bool = greater_equal 4 - %n, 0
          if %fits {
            for 0, %n |%i: i64| { store f64(1.0), %a, %i }
          } {
            for 0, %n <checked=true> |%i: i64| {
              %ok: bool = within %i, 4
              check %ok <error="IndexError">
              store f64(1.0), %a, %i
            }
          }
        }""",
    )


def test_the_test_itself_cannot_overflow():
    result = run_pass(
        hoist_checks,
        """
        func "f"(%a: f64[16], %step: i64 in [0, 4611686018427387904]) {
          for 0, 5 |%i: i64| {
            %fits: bool = exact %i, %step <of="mul">
            check %fits <error="OverflowError">
            %ok: bool = within %i*%step, 16
            check %ok <error="IndexError">
            store f64(1.0), %a, %i*%step
          }
        }""",
        rounds=3,
    )
    fast, slow = find(result, "for")
    assert (len(find(fast, "check")), len(find(slow, "check"))) == (0, 2)


STAYS = {
    "the index is data": """
        %k: i64 = load %at, %i
        %ok: bool = within %k, %n
        check %ok <error="IndexError">""",
    "only some iterations make the check": """
        %odd: bool = load %mask, %i
        if %odd {
          %ok: bool = within %i, %n
          check %ok <error="IndexError">
        } { }""",
    "the index is not monotonic": """
        %ok: bool = within %i*%i - 3*%i + 2, %n
        check %ok <error="IndexError">""",
    "the hint is meant to fail at first": """
        %inside: bool = greater_equal %i - 1, 0
        %hint: bool = likely %inside
        store %hint, %mask, %i""",
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays_because(body):
    params = "%at: i64[4], %mask: bool[4], %n: i64 in [0, 6]"
    check_pass(hoist_checks, given=f'func "f"({params}) {{ for 0, 4 |%i: i64| {{\n{body}\n}} }}')
