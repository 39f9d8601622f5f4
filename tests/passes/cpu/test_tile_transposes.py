import numpy as np
import pytest

from jitcore.ir.interpreter import interpret
from jitcore.passes.cpu.autoschedule.tile_transposes import tile_transposes
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(tile_transposes)


def function(at="%j, %i", columns="%m", first=""):
    return f"""
    func "f"(%n: i64 in [0, 4096], %m: i64 in [0, 4096], %a: i64[%m, %n], %out: i64[%n, %m], %c: bool) {{
      forall 0, %n |%i: i64| {{
        forall 0, {columns} |%j: i64| {{
          {first}
          %x: i64 = load %a, {at}
          store %x, %out, %i, %j
        }}
      }}
    }}"""


@pytest.mark.parametrize(("n", "m"), [(0, 5), (1, 1), (64, 64), (33, 131)])
def test_full_partial_and_empty_tiles_are_right(n, m):
    tiled = run_pass(PASS, function(), rounds=0)
    a, out = np.arange(n * m).reshape(m, n), np.full((n, m), -1)
    interpret(tiled, [n, m, a, out, True])
    assert find(tiled, "alloc") and np.array_equal(out, a.T)


STAYS = {
    "nothing is read across rows": {"at": "%i, %j"},
    "the rows are short": {"columns": "3"},
    "it may raise": {"first": 'check %c <error="ValueError">'},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(PASS, given=function(**changes), rounds=0)
