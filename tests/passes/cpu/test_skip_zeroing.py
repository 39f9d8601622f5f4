import numpy as np
import pytest

import jitcore
from jitcore.passes.cpu.tune.skip_zeroing import HUGE_BYTES, LARGE_BYTES, skip_zeroing
from jitcore.runtime import memory
from tests.passes.checking import check_pass

FILL = "forall 0, %n |%i: i64| {\n store f64(0.0), %a, %i\n }"


def function(body, most=2**40, attributes=""):
    return f"""
    func "f"(%n: i64 in [1, {most}]) {{
      %a: f64[%n] = alloc {attributes}
      {body}
    }}"""


@pytest.mark.parametrize(
    "rest, limit",
    [
        ("store f64(1.0), %a, 0", LARGE_BYTES),
        ("loop {\n store f64(1.0), %a, 0\n yield false\n }", LARGE_BYTES),
        ("for 0, %n |%k: i64| {\n store f64(1.0), %a, %k\n }", HUGE_BYTES),
    ],
    ids=["one store", "a while loop", "a loop over all of it"],
)
def test_only_an_array_that_may_be_reused_is_filled(rest, limit):
    check_pass(
        skip_zeroing,
        given=function(f"{FILL}\n {rest}"),
        expect=function(
            f"%small: bool = less_equal 8*%n, {limit}\n if %small {{\n {FILL}\n }} {{\n }}\n {rest}",
            attributes=f"<zero_above={limit}>",
        ),
        rounds=0,
    )


STAYS = {
    "the array is small": function(FILL, most=1000),
    "the zero is negative": function(FILL.replace("0.0", "-0.0")),
    "something is stored first": function(f"store f64(1.0), %a, 0\n {FILL}"),
}


@pytest.mark.parametrize("given", STAYS.values(), ids=STAYS)
def test_stays_because(given):
    check_pass(skip_zeroing, given=given, rounds=0)


def test_zeros_that_are_hardly_touched_stay_out_of_the_pool():
    @jitcore.jit(strict=True)
    def mark(n):
        flags = np.zeros(n, np.uint8)
        flags[n // 2] = 1
        return flags[n // 3]

    mark(1)
    with memory.counting() as counts:
        assert mark(LARGE_BYTES + 1) == 0
    assert counts.mallocs == counts.frees == 1


@pytest.mark.parametrize("size", [1 << 16, LARGE_BYTES, LARGE_BYTES + 1, HUGE_BYTES + 1])
def test_an_array_is_zero_after_an_earlier_one_was_written_and_freed(size):
    @jitcore.jit(strict=True)
    def marks(n, at):
        flags = np.zeros(n, np.uint8)
        flags[at] = 1
        return flags

    for at in range(3):
        assert marks(size, at)[:3].tolist() == [k == at for k in range(3)]
