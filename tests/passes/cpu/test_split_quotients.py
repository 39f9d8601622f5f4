import pytest

from jitcore.passes.cpu.autoschedule.split_quotients import split_quotients
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(split_quotients)


def function(dividend, divisor=128):
    return f"""
    func "f"(%n: i64 in [0, 300], %k: i64 in [0, 200], %out: i64[300]) {{
      %sum: i64 = forall 0, %n <combine=["add"]> |%i: i64| {{
        %q: i64 = floor_divide {dividend}, {divisor}
        %r: i64 = remainder {dividend}, {divisor}
        store 1000*%q + %r, %out, %i
        yield %r
      }}
      return %sum
    }}"""


@pytest.mark.parametrize("dividend", ["%i", "%i + %k"])
def test_the_inner_loop_divides_no_more(dividend):
    _, run = find(run_pass(PASS, function(dividend)), "forall")
    assert [op.kind.name for op in run.body.ops] == ["store"]


@pytest.mark.parametrize(("dividend", "divisor"), [("%i", 2), ("%i", "%k"), ("2*%i", 128), ("%i - %k", 128)])
def test_short_unknown_strided_and_negative_runs_stay(dividend, divisor):
    check_pass(PASS, given=function(dividend, divisor), rounds=2)
