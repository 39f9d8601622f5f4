import pytest

from jitcore.passes.cpu.compact_masks import compact_masks
from tests.passes.checking import check_pass, find, run_pass


def function(layout="", between="", row="%k", loop="forall", returned="%out"):
    return f"""
    func "f"(%n: i64 in [0, 5], %mask: bool[%n, 3]{layout}, %x: i64[5, 3]) {{
      %count: i64 in [0, 15] = forall 0, %n <combine=["add"]> |%i: i64| {{
        %some: i64 = forall 0, 3 <combine=["add"]> |%j: i64| {{
          %set: bool = load %mask, %i, %j
          %one: i64 = cast %set <to="int64">
          yield %one
        }}
        yield %some
      }}
      %list: i64[%count, 2] = nonzero %mask, %count
      %out: i64[%count] = alloc
      {between}
      {loop} 0, %count |%k: i64| {{
        %p: i64 = load %list, {row}, 0
        %q: i64 = load %list, {row}, 1
        %item: i64 = load %x, %p, %q
        store %item, %out, %k
      }}
      return {returned}
    }}"""


def lists_of(function):
    return [op for op in find(function, "alloc") if op.result.array.element.name == "i64" and op.result.array.rank == 2]


@pytest.mark.parametrize("layout", ["", " order[1, 0]"], ids=["C order", "Fortran order"])
def test_a_reader_gets_the_positions_of_a_block_at_a_time(layout):
    result = run_pass(compact_masks, function(layout), thread_threshold=1)
    assert len(find(result, "set_positions")) == 1 and not find(result, "nonzero") and not lists_of(result)


LISTED = {
    "the list is a result": {"returned": "%list"},
    "it is read backwards": {"row": "%count - %k - 1"},
    "it is read in order": {"loop": "for"},
    "the mask changes first": {"between": "forall 0, %n |%r: i64| { store false, %mask, %r, 1 }"},
}


@pytest.mark.parametrize("reason", LISTED)
def test_the_blocks_fill_the_whole_list(reason):
    result = run_pass(compact_masks, function(**LISTED[reason]), thread_threshold=1)
    assert len(lists_of(result)) == 1 and not find(result, "nonzero")


def test_a_short_mask_is_left_alone():
    check_pass(compact_masks, given=function(), rounds=1)
