import pytest

from jitcore.passes.simplify.simplify_control import simplify_control
from tests.passes.checking import check_pass, find, run_pass


def test_a_cheap_branch_becomes_a_select():
    check_pass(
        simplify_control,
        given="""
        func "f"(%c: bool, %x: f64) {
          %r: f64 = if %c {
            %n: f64 = negative %x
            yield %n
          } { yield %x }
          return %r
        }""",
        expect="""
        func "f"(%c: bool, %x: f64) {
          %n: f64 = negative %x
          %r: f64 = select %c, %n, %x
          return %r
        }""",
    )


@pytest.mark.parametrize(
    "arm",
    [
        "%y: f64 = load %a, %n - 1",
        "%y: f64 = power %x, %x",
        "store %x, %a, 0\n %y: f64 = negative %x",
        'check %d <error="ValueError">\n %y: f64 = negative %x',
    ],
    ids=["load", "expensive", "store", "check"],
)
def test_other_arms_are_not_run_in_vain(arm):
    check_pass(
        simplify_control,
        given=f"""
        func "f"(%n: i64 in [0, 3], %a: f64[%n], %x: f64, %d: bool) {{
          %c: bool = greater %n, 0
          %r: f64 = if %c {{
            {arm}
            yield %y
          }} {{ yield %x }}
          return %r
        }}""",
    )


def test_a_branch_that_only_raises_becomes_a_check():
    check_pass(
        simplify_control,
        given='func "f"(%c: bool) { if %c { check false <error="ValueError"> } { } }',
        expect="""
        func "f"(%c: bool) {
          %ok: bool = logical_not %c
          check %ok <error="ValueError">
        }""",
    )


def test_a_value_that_never_changes_is_read_from_outside_the_loop():
    check_pass(
        simplify_control,
        given="""
        func "f"(%x: f64, %a: f64[3]) {
          %r: f64 = for 0, 3, %x |%i: i64, %same: f64| {
            store %same, %a, %i
            yield %same
          }
          return %r
        }""",
        expect="""
        func "f"(%x: f64, %a: f64[3]) {
          %r: f64 = for 0, 3, %x |%i: i64, %same: f64| {
            store %x, %a, %i
            yield %x
          }
          return %x
        }""",
    )


def test_swapped_values_do_change():
    check_pass(
        simplify_control,
        given="""
        func "f"(%x: f64, %y: f64) {
          %p: f64, %q: f64 = for 0, 3, %x, %y |%i: i64, %a: f64, %b: f64| { yield %b, %a }
          return %p, %q
        }""",
    )


def test_an_invariant_result_needs_the_loop_to_run():
    result = run_pass(
        simplify_control,
        """
        func "f"(%n: i64 in [-1, 2]) {
          %r: f64 = for 0, %n, f64(1.0) |%i: i64, %x: f64| { yield f64(2.0) }
          return %r
        }""",
    )
    assert find(result, "return")[0].operands == find(result, "select")[0].results


@pytest.mark.parametrize(("start", "step", "proved"), [("0", "1", True), ("%k", "1", False), ("0", "%k", False)])
def test_only_a_small_counter_is_known_not_to_overflow(start, step, proved):
    result = run_pass(
        simplify_control,
        f"""
        func "f"(%k: i64) {{
          %r: i64 = for 0, 5, {start} |%i: i64, %count: i64| {{
            %fits: bool = exact %count, {step} <of="add">
            check %fits <error="OverflowError">
            yield %count + {step}
          }}
          return %r
        }}""",
    )
    assert (not find(result, "check")) == proved


def test_a_range_that_holds_in_a_branch_does_not_leak_out_of_it():
    result = run_pass(
        simplify_control,
        """
        func "f"(%k: i64 in [-3, 3], %d: bool) {
          %positive: bool = greater %k, 0
          %length: i64 = if %positive {
            %inner: i64 in [0, 3] = select %d, %k, 1
            yield %inner
          } { yield 0 }
          %outer: i64 = select %d, %k, 1
          %negative: bool = less %outer, 0
          return %length, %negative
        }""",
    )
    assert find(result, "less")


@pytest.mark.parametrize(
    ("start", "move", "declared"),
    [("255", "right_shift", (0, 1023)), ("%seed", "right_shift", None), ("255", "left_shift", None)],
)
def test_a_register_keeps_to_the_bits_that_are_mixed_into_it(start, move, declared):
    given = f"""
    func "f"(%seed: i64) {{
      %last: i64 = for 0, 70, {start} |%i: i64, %register: i64| {{
        %moved: i64 = {move} %register, 1
        %next: i64 = bitwise_xor %moved, 513
        yield %next
      }}
      return %last
    }}"""
    assert find(run_pass(simplify_control, given), "for")[0].result.declared == declared
