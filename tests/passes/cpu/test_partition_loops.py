import pytest

from jitcore.passes.cpu.autoschedule.partition_loops import partition_loops
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(partition_loops)


def function(test, extra=""):
    return f"""
    func "f"(%n: i64 in [-1, 9], %k: i64 in [-12, 12], %a: f64[9], %out: i64[9], %c: bool, %d: bool) {{
      %best: f64, %at: i64 = forall 0, %n <combine=["argmax"]> |%i: i64| {{
        %inside: bool = {test}
        %hint: bool = likely %inside
        %v: i64 = select %hint, %i, -1
        store %v, %out, %i
        %x: f64 = load %a, %i
        {extra}
        yield %x, %i
      }}
      return %at
    }}"""


@pytest.mark.parametrize("test", ["greater_equal %i, %k", "less %i, %k", "within %i - %k, 4"])
def test_the_middle_needs_no_test(test):
    middle, ends = find(run_pass(PASS, function(test), rounds=25), "forall")
    assert not find(middle, "select") and find(ends, "select")


@pytest.mark.parametrize(
    ("test", "extra"),
    [
        ("less 2*%i, %k", ""),
        ("equal %i, %k", ""),
        ("less %i, %k", 'check %c <error="ValueError">\n check %d <error="IndexError">'),
    ],
    ids=["a step of two", "not an ordering", "errors of two kinds"],
)
def test_stays_whole(test, extra):
    check_pass(PASS, given=function(test, extra))
