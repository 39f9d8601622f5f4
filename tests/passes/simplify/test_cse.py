import pytest

from jitcore.passes.simplify.cse import cse
from tests.passes.checking import check_pass


def test_loads_are_shared_past_a_store_to_another_element_and_stores_are_forwarded():
    check_pass(
        cse,
        given="""
        func "f"(%a: f64[8], %i: i64 in [0, 6], %v: f64) {
          %x: f64 = load %a, %i
          store %v, %a, %i + 1
          %y: f64 = load %a, %i
          %z: f64 = load %a, %i + 1
          return %x, %y, %z
        }""",
        expect="""
        func "f"(%a: f64[8], %i: i64 in [0, 6], %v: f64) {
          %x: f64 = load %a, %i
          store %v, %a, %i + 1
          return %x, %x, %v
        }""",
    )


def test_a_shared_reduction_keeps_both_locations():
    check_pass(
        cse,
        given="""
        func "f"(%a: f64[8]) {
          %s: f64 = forall 0, 8 <combine=["add"]> loc("sum" "m.py":3) |%i: i64| {
            %x: f64 = load %a, %i loc("sum" "m.py":3)
            yield %x
          }
          %t: f64 = forall 0, 8 <combine=["add"]> loc("mean" "m.py":4) |%j: i64| {
            %y: f64 = load %a, %j loc("mean" "m.py":4)
            yield %y
          }
          return %s, %t loc("return" "m.py":5)
        }""",
        expect="""
        func "f"(%a: f64[8]) {
          %s: f64 = forall 0, 8 <combine=["add"]> loc("sum" "m.py":3, "mean" "m.py":4) |%i: i64| {
            %x: f64 = load %a, %i loc("sum" "m.py":3)
            yield %x
          }
          return %s, %s loc("return" "m.py":5)
        }""",
    )


WRITES = {
    "at an index that may be the same": "store %v, %a, %j",
    "to an overlapping argument": "store %v, %b, 0",
    "through another type": "%r: i64[4] = reinterpret %a\n store 7, %r, 1",
    "in a branch": "if %c { store %v, %a, 1 } { }",
    "in a loop": "for 0, 4 |%k: i64| { store %v, %a, %k }",
}
READS = {
    "load": "{}: f64 = load %a, 1",
    "reduction": '{}: f64 = forall 0, 4 <combine=["maximum"]> |%i: i64| {{ %e: f64 = load %a, %i\n yield %e }}',
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_nothing_is_shared_past_a_write(read, write):
    check_pass(
        cse,
        given=f"""
        func "f"(%a: f64[4], %b: f64[4], %j: i64 in [1, 2], %v: f64, %c: bool) <overlaps=[[0, 1]]> {{
          {read.format("%x")}
          {write}
          {read.format("%y")}
          return %x, %y
        }}""",
    )


def test_a_load_in_a_loop_sees_the_store_of_the_iteration_before():
    check_pass(
        cse,
        given="""
        func "f"(%a: f64[1]) {
          %first: f64 = load %a, 0
          for 0, 3 |%i: i64| {
            %x: f64 = load %a, 0
            %y: f64 = add %x, %first
            store %y, %a, 0
          }
        }""",
    )


@pytest.mark.parametrize("use", ["return %p, %q", "store f64(2.0), %p, 0\n %x: f64 = load %q, 0\n return %x"])
def test_equal_arrays_stay_two_if_one_is_returned_or_written(use):
    check_pass(
        cse,
        given=f"""
        func "f"() {{
          %p: f64[2] = map |%i: i64| {{ yield f64(1.0) }}
          %q: f64[2] = map |%i: i64| {{ yield f64(1.0) }}
          {use}
        }}""",
    )


def test_zeros_of_unlike_sign_are_not_equal():
    check_pass(
        cse,
        given="""
        func "f"(%x: f64) {
          %p: f64 = copysign %x, f64(0.0)
          %q: f64 = copysign %x, f64(-0.0)
          return %p, %q
        }""",
    )


def test_an_element_is_not_stored_again_unless_it_may_have_changed():
    def function(*stores):
        return 'func "f"(%a: f64[3], %i: i64 in [0, 2], %x: f64) {\n' + "\n".join(stores) + "\n}"

    again = "store %x, %a, 0"
    check_pass(cse, given=function(again, again), expect=function(again))
    check_pass(cse, given=function(again, "store f64(1.0), %a, %i", again))
