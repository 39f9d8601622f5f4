import numpy as np
import pytest

from jitcore.ir.interpreter import interpret
from jitcore.passes.cpu.tune.exit_early import exit_early
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(exit_early)


def function(name, position="2*%i + %j", extra=""):
    outer, inner, item = ("%a: bool", "%b: bool", "%x")
    if name.startswith("arg"):
        outer, inner, item = f"{outer}, %p: i64", f"{inner}, %q: i64", f"%x, {position}"
    returned, yielded = (names.replace(": bool", "").replace(": i64", "") for names in (outer, inner))
    return f"""
    func "f"(%n: i64 in [0, 12], %mask: bool[12, 2]) {{
      {outer} = forall 0, %n <combine=["{name}"]> |%i: i64| {{
        {inner} = forall 0, 2 <combine=["{name}"]> |%j: i64| {{
          %x: bool = load %mask, %i, %j
          {extra}
          yield {item}
        }}
        yield {yielded}
      }}
      return {returned}
    }}"""


@pytest.mark.parametrize(
    ("name", "reference"),
    [("logical_or", np.any), ("logical_and", np.all), ("argmax", np.argmax), ("argmin", np.argmin)],
)
def test_the_first_hit_decides_wherever_it_is(name, reference):
    result = run_pass(PASS, function(name), thread_threshold=1)
    assert find(result, "loop")
    for start in range(25):
        mask = (np.arange(24).reshape(12, 2) >= start) ^ (name in ("logical_and", "argmin"))
        assert interpret(result, [np.int64(12), mask])[-1] == reference(mask)


def test_positions_in_another_order_need_the_whole_array():
    check_pass(PASS, given=function("argmax", position="%i + 12*%j"), thread_threshold=1)


def test_a_later_element_may_still_raise():
    check_pass(PASS, given=function("logical_or", extra='check %x <error="ValueError">'), thread_threshold=1)


def test_a_short_array_is_one_block():
    check_pass(PASS, given=function("logical_or"))
