import pytest

from jitcore.passes.cpu.time_loops.join_statements import join_statements
from tests.passes.checking import check_pass, run_pass
from tests.passes.cpu.time_loops.texts import LATE, column_copy, function, row_copy, sweep, total

FORCED = {"thread_threshold": 1, "band_rows": 2}
THERE, BACK, RECORD = sweep(1, "%u", "%v"), sweep(2, "%v", "%u"), "store %total, %out, %t"

# For each, how many loops are left in the step.
JOINED = {
    "boundaries and a sum": ([THERE, row_copy("%v", 39, 1), column_copy("%v"), total("%v"), RECORD], 1),
    "a sweep one row behind": ([THERE, sweep(2, "%v", "%w", ["{i}"] * 2)], 1),
    "a source in the middle": ([THERE, "store %t, %v, 20, 0", total("%v"), RECORD], 1),
    "up to a sweep that reads its neighbours": ([THERE, column_copy("%v"), BACK, total("%u"), RECORD], 2),
    "up to a check": ([THERE, column_copy("%v"), LATE, total("%v"), RECORD], 2),
}


@pytest.mark.parametrize(("statements", "loops"), JOINED.values(), ids=JOINED)
def test_joins(statements, loops):
    step = run_pass(join_statements, function(*statements), rounds=1, **FORCED).body.ops[0].body
    assert sum(op.kind.name == "forall" for op in step.ops) == loops


STAYS = {
    "neighbouring rows": [THERE, BACK],
    "a row that the first still reads": [THERE, column_copy("%u")],
    "an edge from the middle": [THERE, row_copy("%v", 0, 20)],
    "the result of a reduction": [total("%u"), THERE.replace("%c1, %t", "%c1, %total")],
    "an error between them": [THERE, LATE, column_copy("%v")],
    "a scalar that is used later": [THERE, "%x: i64 = load %v, 0, 0", LATE, "store %x, %out, 0"],
}


@pytest.mark.parametrize("statements", STAYS.values(), ids=STAYS)
def test_stays_because(statements):
    check_pass(join_statements, given=function(*statements), rounds=0, **FORCED)


def test_too_little_work_stays():
    check_pass(join_statements, given=function(THERE, column_copy("%v")), rounds=0)
