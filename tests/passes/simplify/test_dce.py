import pytest

from jitcore.passes.simplify.dce import dce
from tests.passes.checking import check_pass


def test_unused_values_and_writes_that_nothing_reads_go():
    check_pass(
        dce,
        given="""
        func "f"(%a: f64[4]) {
          %x: f64 = load %a, 0
          %unused: f64 = sqrt %x
          %t: f64[4] = alloc
          forall 0, 4 |%i: i64| { store %unused, %t, %i }
          return %x
        }""",
        expect="""
        func "f"(%a: f64[4]) {
          %x: f64 = load %a, 0
          return %x
        }""",
    )


def test_a_carried_value_that_feeds_only_itself_goes():
    check_pass(
        dce,
        given="""
        func "f"(%x: f64) {
          %p: f64, %s: f64 = for 0, 3, %x, %x |%i: i64, %a: f64, %b: f64| {
            %c: f64 = multiply %a, %b
            %d: f64 = add %b, %x
            yield %c, %d
          }
          return %s
        }""",
        expect="""
        func "f"(%x: f64) {
          %s: f64 = for 0, 3, %x |%i: i64, %b: f64| {
            %d: f64 = add %b, %x
            yield %d
          }
          return %s
        }""",
    )


def test_the_value_behind_an_argmax_stays():
    check_pass(
        dce,
        given="""
        func "f"(%a: f64[4]) {
          %best: f64, %at: i64, %sum: f64 = forall 0, 4 <combine=["argmax", "add"]> |%i: i64| {
            %x: f64 = load %a, %i
            yield %x, %i, %x
          }
          return %at
        }""",
        expect="""
        func "f"(%a: f64[4]) {
          %best: f64, %at: i64 = forall 0, 4 <combine=["argmax"]> |%i: i64| {
            %x: f64 = load %a, %i
            yield %x, %i
          }
          return %at
        }""",
    )


STAYS = {
    "a check in an unused array": """
        %t: f64[4] = map |%i: i64| {
          check %c <error="ValueError">
          yield f64(0.0)
        }""",
    "a write to an argument": "store f64(1.0), %a, 0",
    "a write through a view": """
        %t: i64[1] = alloc
        %v: f64[1] = reinterpret %t
        store f64(1.0), %v, 0
        return %t""",
    "a write to an array that may be an argument": """
        %j: f64[4] = if %c { yield %a } {
          %t: f64[4] = alloc
          yield %t
        }
        store f64(1.0), %j, 0""",
    "a loop that might not end": "loop { yield false }",
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays(body):
    check_pass(dce, given=f'func "f"(%a: f64[4], %c: bool) {{\n{body}\n}}')
