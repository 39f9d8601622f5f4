import pytest

from jitcore.passes.cpu.reorder_reductions import reorder_reductions
from tests.passes.checking import check_pass, find, run_pass


def function(at="%i, %j", rows="%n", before="", columns="%m"):
    return f"""
    func "f"(%n: i64 in [0, 140], %m: i64 in [0, 3], %a: i64[140, 140], %out: i64[3]) {{
      forall 0, {columns} |%j: i64| {{
        {before}
        %sum: i64, %best: i64, %at: i64 = forall 0, {rows} <combine=["add", "argmax"]> |%i: i64| {{
          %x: i64 = load %a, {at}
          yield %x, %x, %i
        }}
        %both: i64 = bitwise_xor %sum, %at
        store %both, %out, %j
      }}
    }}"""


@pytest.mark.parametrize("columns", ["%m", "%m - 1"], ids=["an extent", "a count that may be negative"])
def test_columns_are_reduced_into_rows_of_partial_results(columns):
    result = run_pass(reorder_reductions, function(columns=columns), rounds=4)
    assert len(find(result, "kernel")) == 1 and find(result, "alloc")


STAYS = {
    "it runs along rows already": {"at": "%j, %i"},
    "there are few rows": {"rows": "3"},
    "the columns differ in length": {"rows": "%j"},
    "a write comes first": {"before": "store 7, %a, 0, %j"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(reorder_reductions, given=function(**changes), rounds=2)
