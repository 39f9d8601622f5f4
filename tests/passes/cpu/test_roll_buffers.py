import pytest

from jitcore.passes.cpu.roll_buffers import roll_buffers
from tests.passes.checking import check_pass, find, run_pass


def function(source="%u, %i + 2, %j", first="", attrs="<distinct=true>"):
    return f"""
    func "f"(%n: i64 in [0, 100], %u: i64[%n + 20, 3], %c: bool) {{
      assign %u, %n, 2 {attrs} |%i: i64, %j: i64| {{
        {first}
        %x: i64 = load {source}
        %y: i64 = load %u, %i + 4, %j + 1
        %z: i64 = subtract %x, %y
        yield %z, %i + 3, %j
      }}
    }}"""


@pytest.mark.parametrize("row", ["%i", "%i + 2", "%i + 3", "%i + 6"])
def test_a_stencil_keeps_only_a_few_rows_aside(row):
    result = run_pass(roll_buffers, function(f"%u, {row}, 2 - %j"), thread_threshold=1, rounds=12)
    assert not find(result, "assign") and find(result, "alloc")[0].result.array.shape[1].value <= 7


STAYS = {
    "a row far away": {"source": "%u, %i + 20, %j"},
    "a fixed row": {"source": "%u, 3, %j"},
    "rows in reverse": {"source": "%u, %n - %i, %j"},
    "it may raise": {"first": 'check %c <error="ValueError">'},
    "indices may repeat": {"attrs": ""},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(roll_buffers, given=function(**changes), thread_threshold=1, rounds=2)
