import pytest

from jitcore.passes.loop.block_sums import block_sums
from tests.passes.checking import check_pass, find, run_pass


def function(type="f64", combiner="add", most=1000):
    return f"""
    func "f"(%n: i64 in [0, {most}], %a: {type}[%n]) {{
      %r: {type} = forall 0, %n <combine=["{combiner}"]> |%i: i64| {{
        %x: {type} = load %a, %i
        yield %x
      }}
      return %r
    }}"""


@pytest.mark.parametrize("type", ["f32", "f64", "c128"])
def test_the_sums_of_blocks_are_added_with_compensation(type):
    result = run_pass(block_sums, function(type), exact=False, rounds=3)
    assert [loop.attrs["combine"] for loop in find(result, "forall")] == [("compensated",), ("add",)]


def test_an_infinite_sum_stays_infinite():
    given = function().replace("yield %x", "yield f64(inf)")
    assert len(find(run_pass(block_sums, given, rounds=2), "forall")) == 2


@pytest.mark.parametrize("changes", [{"type": "i64"}, {"combiner": "maximum"}, {"most": 8}], ids=str)
def test_exact_and_short_reductions_stay(changes):
    check_pass(block_sums, given=function(**changes), rounds=2)
