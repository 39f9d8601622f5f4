import pytest

from jitcore.passes.loop.carry_stores import carry_stores
from tests.passes.checking import check_pass, find, run_pass


def function(before="", store="store %y, %a, %i + 1", after=""):
    return f"""
    func "f"(%a: f64[5], %b: f64[5], %n: i64 in [0, 4], %c: bool) <overlaps=[[0, 1]]> {{
      for 0, %n |%i: i64| {{
        {before}
        %x: f64 = load %a, %i
        %y: f64 = negative %x
        {store}
        {after}
      }}
    }}"""


def test_a_recurrence_keeps_its_element_in_a_register():
    check_pass(
        carry_stores,
        given=function(),
        expect="""
        func "f"(%a: f64[5], %b: f64[5], %n: i64 in [0, 4], %c: bool) <overlaps=[[0, 1]]> {
          %runs: bool = less 0, %n
          if %runs {
            %first: f64 = load %a, 0
            %last: f64 = for 0, %n, %first |%i: i64, %x: f64| {
              %y: f64 = negative %x
              store %y, %a, %i + 1
              yield %y
            }
          } { }
        }""",
    )


def test_a_number_in_pieces_is_carried_whole():
    given = """
        func "f"(%a: u32[5, 3], %n: i64 in [0, 4]) {
          for 0, %n |%i: i64| {
            %low: u32 = load %a, %i, 1
            %high: u32 = load %a, %i, 2
            %x: u64 = bitcast %low, %high <to="uint64", part=0>
            %y: u64 = multiply %x, %x
            %y0: u32 = bitcast %y <to="uint32", part=0>
            %y1: u32 = bitcast %y <to="uint32", part=1>
            store %y0, %a, %i + 1, 1
            store %y1, %a, %i + 1, 2
          }
        }"""
    (loop,) = find(run_pass(carry_stores, given), "for")
    assert [op.kind.name for op in loop.body.ops] == ["multiply", "bitcast", "bitcast", "store", "store"]


STAYS = {
    "another element is stored": {"store": "store %y, %a, 4 - %i"},
    "the store is conditional": {"store": "if %c { store %y, %a, %i + 1 } { }"},
    "an overlapping argument is written afterwards": {"after": "store f64(3.0), %b, %i"},
    "the array is written first": {"before": "store f64(3.0), %a, 2"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(carry_stores, given=function(**changes))


def test_the_first_load_does_not_overtake_its_check():
    check_pass(
        carry_stores,
        given="""
        func "f"(%a: f64[4], %k: i64) {
          %ok: bool = within %k, 4
          for 0, 3 |%i: i64| {
            check %ok <error="IndexError">
            %x: f64 = load %a, %k
            %y: f64 = negative %x
            store %y, %a, %k
          }
        }""",
    )
