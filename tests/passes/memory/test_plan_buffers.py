import pytest

from jitcore.passes.memory.plan_buffers import plan_buffers
from tests.passes.checking import check_pass, find, run_pass


def check_counts(text):
    """The pass must put back exactly the lines that are marked with a plus."""
    lines = [line.strip() for line in text.splitlines()]
    given = "\n".join(line for line in lines if not line.startswith("+"))
    check_pass(plan_buffers, given=given, expect="\n".join(line.removeprefix("+") for line in lines))


@pytest.mark.parametrize(
    ("shape", "use", "on_stack"),
    [("4", "", True), ("%n", "", False), ("1000000", "", False), ("4", "return %t", False)],
    ids=["small", "of unknown size", "large", "returned"],
)
def test_only_small_private_arrays_live_in_the_frame(shape, use, on_stack):
    text = f'func "f"(%n: i64 in [1, 4]) {{\n %t: f64[{shape}] = alloc\n store f64(0.0), %t, 0\n {use}\n}}'
    assert find(run_pass(plan_buffers, text, rounds=1), "alloc")[0].attrs.get("stack", False) == on_stack


def test_many_small_arrays_do_not_overflow_the_stack():
    result = run_pass(plan_buffers, 'func "f"() {\n' + "%t: f64[1024] = alloc\n" * 200 + "}", rounds=0)
    assert 0 < sum(8192 for op in find(result, "alloc") if "stack" in op.attrs) <= 512 << 10


def test_each_threaded_loop_has_room_for_its_scratch_and_the_host_gets_the_rest():
    loop = "forall 0, 8, 1 <threads=1> |%i: i64| {\n" + "%t: f64[4096] = alloc\n" * 4 + "}\n"
    result = run_pass(plan_buffers, 'func "f"() {\n' + "%h: f64[4096] = alloc\n" * 3 + loop * 3 + "}", rounds=0)
    assert ["stack" in op.attrs for op in find(result, "alloc")] == [True, True, False] + [True] * 12


def test_an_array_is_released_after_the_last_use_of_its_views():
    check_counts("""
        func "f"(%n: i64 in [1, 4]) {
          %t: f64[%n] = alloc
          %v: i64[%n] = reinterpret %t
          store f64(1.0), %t, 0
          %x: i64 = load %v, 0
        + release %t
          return %x
        }""")


def test_a_branch_hands_on_its_own_array_and_retains_a_borrowed_one():
    check_counts("""
        func "f"(%a: f64[2], %c: bool) {
          %r: f64[2] = if %c {
            %t: f64[2] = alloc
            yield %t
          } {
        +   retain %a
            yield %a
          }
          store f64(1.0), %r, 0
        + release %r
        }""")


def test_the_arms_of_a_branch_take_over_an_array_that_ends_there():
    check_counts("""
        func "f"(%c: bool, %d: bool) {
          %old: f64[2] = alloc
          store f64(1.0), %old, 0
          %r: f64[2] = if %c {
            %s: f64[2] = if %d {
              %x: f64 = load %old, 0
        +     release %old
              %new: f64[2] = alloc
              store %x, %new, 0
              yield %new
            } {
              yield %old
            }
            yield %s
          } {
            yield %old
          }
          %y: f64 = load %r, 0
        + release %r
          return %y
        }""")


def test_a_column_that_lends_an_item_outlasts_the_branch():
    check_counts("""
        func "f"(%a: f64[2], %k: bool) {
          %c: i64[1] = alloc
          %o: i64, %p: i64 = pin %a, %c, 0
          %item: f64[2] = unpin %o, %p, %c
          %r: i64[1], %y: f64 = if %k {
            %new: i64[1] = alloc
            %x: f64 = load %item, 0
            yield %new, %x
          } {
        +   retain %c
            yield %c, f64(0.0)
          }
        + release %c
        + release %r
          return %y
        }""")


def test_a_loop_takes_over_its_first_value_and_frees_each_one_that_it_replaces():
    check_counts("""
        func "f"() {
          %first: f64[2] = alloc
          %r: f64[2] = for 0, 3, %first |%i: i64, %old: f64[2]| {
            store f64(1.0), %old, 0
        +   release %old
            %new: f64[2] = alloc
            yield %new
          }
          return %r
        }""")


def test_a_first_value_that_the_loop_also_names_is_kept_alive():
    check_counts("""
        func "f"() {
          %first: f64[2] = alloc
        + retain %first
          %r: f64[2] = for 0, 3, %first |%i: i64, %old: f64[2]| {
        +   release %old
            store f64(1.0), %first, 0
            %new: f64[2] = alloc
            yield %new
          }
        + release %first
          return %r
        }""")


def test_an_array_that_is_yielded_twice_gets_a_second_reference():
    check_counts("""
        func "f"(%a: f64[2]) {
        + retain %a
        + retain %a
          %p: f64[2], %q: f64[2] = for 0, 3, %a, %a |%i: i64, %x: f64[2], %y: f64[2]| {
        +   release %y
        +   retain %x
            yield %x, %x
          }
          return %p, %q
        }""")


def test_an_item_borrows_from_its_column_until_something_is_pinned():
    check_counts("""
        func "f"(%a: f64[2]) {
          %c: i64[1] = alloc
          %o: i64, %p: i64 = pin %a, %c, 0
          %first: f64[2] = unpin %o, %p, %c
        + retain %first
          %q: i64, %r: i64 = pin %a, %c, 0
          %second: f64[2] = unpin %q, %r, %c
          %x: f64 = load %first, 0
        + release %first
          %y: f64 = load %second, 0
        + release %c
          return %x, %y
        }""")
