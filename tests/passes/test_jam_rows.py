import pytest

from jitcore.passes.jam_rows import jam_rows
from tests.passes.checking import check_pass, find, run_pass


def product(rows=9, depth=32, factor="%x, %k", finish="store %s, %out, %i"):
    return f"""
    func "f"(%a: i64[{rows}, {depth}], %x: i64[{depth}], %out: i64[{rows}], %c: bool) {{
      forall 0, {rows} |%i: i64| {{
        %s: i64 = forall 0, {depth} <combine=["add"]> |%k: i64| {{
          %p: i64 = load %a, %i, %k
          %q: i64 = load {factor}
          %r: i64 = multiply %p, %q
          yield %r
        }}
        {finish}
      }}
    }}"""


ACCUMULATE = "%old: i64 = load %out, %i\n %new: i64 = add %old, %s\n store %new, %out, %i"


@pytest.mark.parametrize("changes", [{}, {"rows": 8, "finish": ACCUMULATE}], ids=["a remainder", "an update"])
def test_four_rows_share_one_load_of_the_vector(changes):
    _, inner = find(run_pass(jam_rows, product(**changes), rounds=2), "forall")
    assert (len(inner.results), len(find(inner, "load"))) == (4, 5)


STAYS = {
    "the last row could not be done twice": {"finish": ACCUMULATE},
    "the rows share nothing": {"factor": "%a, %i, %k"},
    "the sums are short": {"depth": 8},
    "the rows are few": {"rows": 4},
    "it may raise": {"finish": 'check %c <error="ValueError">\n store %s, %out, %i'},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(jam_rows, given=product(**changes), rounds=1)
