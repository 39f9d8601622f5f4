import pytest

from jitcore.passes.cpu.time_loops.split_boundaries import split_boundaries
from tests.passes.checking import check_pass
from tests.passes.cpu.time_loops.texts import LATE


def function(*loops):
    body = "\n".join(f"forall 0, 4 |%i{k}: i64| {{\n{loop.replace('%i', f'%i{k}')}\n}}" for k, loop in enumerate(loops))
    return f'func "f"(%u: i64[4, 4], %v: i64[4, 4], %line: i64[4]) {{\nfor 0, 6 |%t: i64| {{\n{body}\n}}\n}}'


ROW, LINE = "store %t, %u, 0, %i", "store 1, %line, %i"
COLUMN = "%x: i64 = load %v, %i, 1\nstore %x, %v, %i, 0"


def test_a_row_and_a_column_part():
    given, expect = function(f"{ROW}\n{LINE}\n{COLUMN}"), function(f"{ROW}\n{LINE}", COLUMN)
    check_pass(split_boundaries, given=given, expect=expect)


STAYS = {
    "two rows": f"{ROW}\nstore 2, %v, 3, %i",
    "they share a value": f"{COLUMN}\nstore %x, %u, 0, %i",
    "an error": f"{ROW}\n{LATE}\n{COLUMN}",
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays_because(body):
    check_pass(split_boundaries, given=function(body), rounds=0)
