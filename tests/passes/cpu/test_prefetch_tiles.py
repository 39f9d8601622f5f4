import numpy as np
import pytest

import jitcore
from jitcore.passes.cpu.tune.prefetch_tiles import prefetch_tiles
from tests.passes.checking import check_pass


def function(*prefetches, row=4096, piece=64, stored="", column="64*%t + %j"):
    return f"""
    func "f"(%a: f32[8, {row}], %out: f32[8, {row}]) {{
      forall 0, 2 |%t: i64| {{
        forall 0, 8 |%i: i64| {{
          forall 0, {piece} <lanes=16, width=16> |%j: i64| {{
            {chr(10).join(f"prefetch {array}, %i, 64*%t + %j + 64" for array in prefetches)}
            %x: f32 = load %a, %i, {column}
            store %x, %out, %i, {column} {stored}
          }}
        }}
      }}
    }}"""


def test_each_array_fetches_its_place_in_the_next_tile():
    check_pass(prefetch_tiles, given=function(), expect=function("%out", "%a"), thread_threshold=1)


def test_an_array_is_fetched_once():
    check_pass(prefetch_tiles, given=function("%a"), expect=function("%out", "%a"), thread_threshold=1)


def test_what_is_streamed_past_the_cache_is_not_fetched():
    streamed = {"stored": "<streams=true>"}
    check_pass(prefetch_tiles, given=function(**streamed), expect=function("%a", **streamed), thread_threshold=1)


@pytest.mark.parametrize(
    "changes", [{"piece": 512}, {"row": 128}, {"column": "%j"}], ids=["long pieces", "near rows", "one tile for all"]
)
def test_the_processor_needs_no_hint(changes):
    check_pass(prefetch_tiles, given=function(**changes), thread_threshold=1)


def test_a_small_array_is_in_the_cache_already():
    check_pass(prefetch_tiles, given=function())


def test_a_large_transpose_with_ragged_tiles():
    def add_transposed(a, b):
        return a.T + b

    a, b = np.arange(1501.0 * 1003).reshape(1501, 1003), np.arange(1501.0 * 1003).reshape(1003, 1501)
    compiled = jitcore.jit(add_transposed, strict=True)
    np.testing.assert_array_equal(compiled(a, b), add_transposed(a, b))
    assert compiled.explain(a, b).stages[-1].ir.count("prefetch %") == 3
