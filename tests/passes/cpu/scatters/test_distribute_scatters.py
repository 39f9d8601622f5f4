import pytest

from jitcore.passes.cpu.scatters.distribute_scatters import distribute_scatters
from tests.passes.checking import check_pass, find, run_pass


def function(source="%keys, %i", work="gcd %key, 12", before="", after="", stop="%n"):
    return f"""
    func "f"(%n: i64 in [-1, 14], %keys: i64[14], %table: i64[4]) {{
      %last: i64 = for 1, {stop}, 0 |%i: i64, %total: i64| {{
        {before}
        %key: i64 = load {source}
        %mixed: i64 = {work}
        %bin: i64 = bitwise_and %mixed, 3
        %old: i64 = load %table, %bin
        %new: i64 = subtract %key, %old
        store %new, %table, %bin
        %next: i64 = bitwise_xor %total, %new
        {after}
        yield %next
      }}
      return %last
    }}"""


CHECK = '%ok: bool = less %i, 10\ncheck %ok <error="IndexError">'


@pytest.mark.parametrize("after", ["", CHECK], ids=["plain", "with a later check"])
def test_the_bins_of_a_block_are_found_first(after):
    (first,) = find(run_pass(distribute_scatters, function(after=after), thread_threshold=1), "forall")
    assert [op.kind.name for op in first.body.ops] == ["load", "gcd", "bitwise_and", "store"]


KEPT = {
    "the arithmetic is too little": {"work": "add %key, 1"},
    "a cheap loop yields its own variable": {"work": "for 0, 2, %key |%j: i64, %kept: i64| {\nyield %j\n}"},
    "it reads the table": {"source": "%table, 0"},
    "it needs the iteration before": {"work": "gcd %key, %total"},
    "a check guards it": {"before": CHECK},
    "the loop is short": {"stop": "5"},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_loop_stays_whole(reason):
    check_pass(distribute_scatters, given=function(**KEPT[reason]), thread_threshold=1, rounds=1)
