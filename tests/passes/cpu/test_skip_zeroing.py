import numpy as np
import pytest

import jitcore
from jitcore.passes.cpu.tune.skip_zeroing import HUGE_BYTES, skip_zeroing
from jitcore.runtime.native.state import POOL_BYTES
from tests.passes.checking import check_pass

FILL = "forall 0, %n |%i: i64| {\n store f64(0.0), %a, %i\n }"


def function(body, most=2**40, attributes=""):
    return f"""
    func "f"(%n: i64 in [1, {most}]) {{
      %a: f64[%n] = alloc {attributes}
      {body}
    }}"""


def test_only_an_array_that_may_be_reused_is_filled():
    check_pass(
        skip_zeroing,
        given=function(FILL),
        expect=function(
            f"%small: bool = less_equal 8*%n, {HUGE_BYTES}\n if %small {{\n {FILL}\n }} {{\n }}",
            attributes=f"<zero_above={HUGE_BYTES}>",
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


def test_the_runtime_reuses_nothing_that_is_taken_to_be_zero():
    assert POOL_BYTES <= HUGE_BYTES


@pytest.mark.parametrize("size", [1 << 16, HUGE_BYTES + 1])
def test_an_array_is_zero_after_an_earlier_one_was_written_and_freed(size):
    @jitcore.jit(strict=True)
    def marks(n, at):
        flags = np.zeros(n, np.uint8)
        flags[at] = 1
        return flags

    for at in range(3):
        assert marks(size, at)[:3].tolist() == [k == at for k in range(3)]
