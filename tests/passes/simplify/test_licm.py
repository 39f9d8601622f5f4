import pytest

from jitcore.passes.simplify.licm import licm
from tests.passes.checking import check_pass


def test_invariant_arithmetic_loads_and_reductions_leave_the_loop():
    invariant = """
          %x: f64 = load %a, %k
          %y: f64 = sqrt %x
          %top: f64 = forall 0, 4 <combine=["maximum"]> |%j: i64| {
            %e: f64 = load %a, %j
            yield %e
          }
          %z: f64 = add %y, %top"""
    header = 'func "f"(%a: f64[4], %out: f64[3], %k: i64 in [0, 3]) {'
    check_pass(
        licm,
        given=header + "for 0, 3 |%i: i64| {" + invariant + "\n store %z, %out, %i } }",
        expect=header + invariant + "\n for 0, 3 |%i: i64| { store %z, %out, %i } }",
    )


def test_a_reinterpretation_leaves_the_loop_ahead_of_older_arrays():
    header, scratch = 'func "f"(%a: u64[3]) {', "%t: f64[1] = alloc\n"
    invariant, use = "%r: f64[3] = reinterpret %a\n", "store f64(2.0), %r, %i\n store f64(1.0), %t, 0 } }"
    check_pass(
        licm,
        given=header + "for 0, 3 |%i: i64| {" + scratch + invariant + use,
        expect=header + invariant + "for 0, 3 |%i: i64| {" + scratch + use,
    )


STAYS = {
    "the loop may not run, and the array may be empty": """
        for 0, %n |%i: i64| {
          %x: f64 = load %short, 0
          store %x, %out, %i
        }""",
    "a check comes first": """
        %ok: bool = within %k, 4
        for 0, 4 |%i: i64| {
          check %ok <error="IndexError">
          %x: f64 = load %a, %k
          store %x, %out, %i
        }""",
    "it is under a condition": """
        %ok: bool = within %k, 4
        for 0, 4 |%i: i64| {
          if %ok {
            %x: f64 = load %a, %k
            store %x, %out, %i
          } { }
        }""",
    "its index is in range only if nothing has overflowed": """
        %natural: i64 = maximum %k, 0
        %ok: bool = exact %natural, 3 <of="mul">
        %at: i64 = minimum 3*%natural, 3
        for 0, 4 |%i: i64| {
          check %ok <error="OverflowError">
          %x: f64 = load %a, %at
          store %x, %out, %i
        }""",
    "the loop writes an overlapping argument": """
        for 0, 4 |%i: i64| {
          %x: f64 = load %a, 1
          %y: f64 = negative %x
          store %y, %b, %i
        }""",
    "the loop writes the array under another name": """
        %r: f64[4] = for 0, 4, %out |%i: i64, %turn: f64[4]| {
          %x: f64 = load %a, 1
          %y: f64 = negative %x
          store %y, %turn, 1
          yield %a
        }""",
    "each iteration needs an array of its own": """
        %r: f64[4] = for 0, 4, %out |%i: i64, %old: f64[4]| {
          %new: f64[4] = map |%j: i64| { yield f64(0.0) }
          store f64(1.0), %old, %i
          yield %new
        }
        return %r""",
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays_because(body):
    params = "%a: f64[4], %b: f64[4], %out: f64[4], %n: i64 in [0, 4], %short: f64[%n], %k: i64"
    check_pass(licm, given=f'func "f"({params}) <overlaps=[[0, 1]]> {{\n{body}\n}}')


def test_a_hoisted_integer_comes_before_the_counter_in_an_index():
    header, start = 'func "f"(%a: f64[9], %k: i64 in [0, 9]) {', "%m: i64 = minimum %k, 5\n"
    check_pass(
        licm,
        given=header + "for 0, 3 |%i: i64| {" + start + "store f64(1.0), %a, %i + %m } }",
        expect=header + start + "for 0, 3 |%i: i64| { store f64(1.0), %a, %m + %i } }",
    )
