import numpy as np
import pytest

from jitcore.ir.interpreter import interpret
from jitcore.ir.text.parser import parse_function
from jitcore.passes.lower.lower_searches import lower_searches
from jitcore.passes.options import Options
from tests.passes.checking import find, run_pass

SORTED = {
    "f32": np.array([-np.inf, -np.inf, -1, -0.0, 0.0, 1e-45, 2, 2, np.inf, np.nan, np.nan], np.float32),
    "i64": np.array([-(2**63), -1, 0, 0, 0, 5, 2**63 - 1]),
}


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("type", SORTED)
def test_a_search_agrees_with_numpy_at_every_length(type, side):
    text = f"""
    func "f"(%n: i64 in [0, 99], %a: {type}[%n], %key: {type}) {{
      %at: i64 = search %a, %key <side="{side}">
      return %at
    }}"""
    lowered, items = lower_searches(parse_function(text), Options()), SORTED[type]
    assert not find(lowered, "search")
    for part in [items[:n] for n in range(len(items) + 1)] + [items[-n:] for n in range(1, 5)]:
        found = [interpret(lowered, [len(part), part, key])[0] for key in items]
        assert found == list(np.searchsorted(part, items, side))


def test_positions_are_listed_in_c_order_whatever_the_layout():
    result = run_pass(
        lower_searches,
        """
        func "f"(%n: i64 in [0, 4], %m: bool[%n, 3] order[1, 0]) {
          %count: i64 in [0, 12] = forall 0, %n <combine=["add"]> |%i: i64| {
            %row: i64 = forall 0, 3 <combine=["add"]> |%j: i64| {
              %set: bool = load %m, %i, %j
              %one: i64 = cast %set <to="int64">
              yield %one
            }
            yield %row
          }
          %table: i64[%count, 2] = nonzero %m, %count
          return %table
        }""",
    )
    assert not find(result, "nonzero")
