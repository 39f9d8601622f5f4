import pytest

from jitcore.passes.cpu.tune.stream_stores import stream_stores
from tests.passes.checking import find, run_pass


def streams(size=2**24, count=2**23, target="%r, %i", after=""):
    text = f"""
    func "f"(%a: f64[{size}]) {{
      %r: f64[{size}] = alloc
      kernel <name="fill"> {{
        forall 0, {count} <lanes=8, width=4> |%i: i64| {{ store f64(1.0), {target} }}
      }}
      {after}
      return %r
    }}"""
    return find(run_pass(stream_stores, text, rounds=0), "store")[0].attrs.get("streams", False)


def test_whole_lines_of_a_large_result_bypass_the_cache():
    assert streams()


ORDINARY = {
    "the result is small": {"size": 64, "count": 64},
    "it is read again": {"after": "%x: f64 = load %r, 0"},
    "an argument may start anywhere": {"target": "%a, %i"},
    "the vectors straddle lines": {"target": "%r, %i + 1"},
    "there are gaps": {"target": "%r, 2*%i"},
    "the last vector is partial": {"count": 2**23 + 1},
}


@pytest.mark.parametrize("changes", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_store_because(changes):
    assert not streams(**changes)
