import pytest

from jitcore.passes.gpu.placement import _sparse_access
from jitcore.passes.gpu.restructure import gather_reads as module
from jitcore.passes.gpu.restructure.gather_reads import gather_reads
from tests.passes.checking import check_pass

HEADER = 'func "f"(%m: i64[20, 20])'


@pytest.fixture(autouse=True)
def small_arrays_are_large(monkeypatch):
    for holder in (module, _sparse_access):
        monkeypatch.setattr(holder, "LARGE", 3200)


def loop(load="load %m, %i, %i", before="", stop=20):
    return f"""%r: i64 = for 0, {stop}, 0 |%i: i64, %s: i64| {{
      {before}
      %x: i64 = {load}
      %t: i64 = subtract %x, %s
      yield %t
    }}"""


def test_a_diagonal_is_collected_where_the_array_is():
    expect = f"""{HEADER} {{
      %there: bool = on_device %m
      %result: i64 = if %there {{
        %table: i64[20] = alloc
        forall 0, 20 |%k: i64| {{
          %y: i64 = load %m, %k, %k
          store %y, %table, %k
        }}
        {loop("load %table, %i")}
        yield %r
      }} {{
        {loop()}
        yield %r
      }}
      return %result
    }}"""
    check_pass(gather_reads, given=f"{HEADER} {{ {loop()}\nreturn %r }}", expect=expect)


UNCHANGED = {
    "it reads much of the array": {"stop": 26, "load": "load %m, 0, %k", "before": "%k: i64 = bitwise_and %i, 7"},
    "it writes the array": {"before": "store %s, %m, %i, 0"},
    "the index depends on what it carries": {"load": "load %m, %i, %k", "before": "%k: i64 = bitwise_and %s, 7"},
}


@pytest.mark.parametrize("changes", UNCHANGED.values(), ids=UNCHANGED)
def test_a_loop_is_left_alone_where(changes):
    check_pass(gather_reads, given=f"{HEADER} {{ {loop(**changes)}\nreturn %r }}", rounds=1)
