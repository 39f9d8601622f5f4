import pytest

from jitcore.passes.lower.lower_to_loops import lower_to_loops
from tests.passes.checking import check_pass, find, run_pass


def test_loops_follow_the_memory_order_of_the_result():
    check_pass(
        lower_to_loops,
        given="""
        func "f"() {
          %r: i64[2, 3] order[1, 0] = map |%i: i64, %j: i64| { yield 10*%i + %j }
          return %r
        }""",
        expect="""
        func "f"() {
          %r: i64[2, 3] order[1, 0] = alloc
          forall 0, 3 |%j: i64| {
            forall 0, 2 |%i: i64| { store 10*%i + %j, %r, %i, %j }
          }
          return %r
        }""",
    )


def update(source, target):
    return f"""
    func "f"(%a: i64[12], %b: i64[12]) <overlaps=[[0, 1]]> {{
      assign {target[0]}, 6 <distinct=true> |%i: i64| {{
        %x: i64 = load %a, {source}
        %y: i64 = invert %x
        yield %y, {target[1]}
      }}
    }}"""


@pytest.mark.parametrize(("source", "target"), [("%i", "%i"), ("%i + 6", "%i"), ("2*%i", "2*%i + 1")])
def test_an_update_that_cannot_meet_its_own_writes_is_in_place(source, target):
    assert not find(run_pass(lower_to_loops, update(source, ("%a", target))), "alloc")


@pytest.mark.parametrize(
    ("source", "target"),
    [("%i", ("%a", "%i + 1")), ("5 - %i", ("%a", "%i")), ("0", ("%a", "%i")), ("%i", ("%b", "%i"))],
)
def test_any_other_reads_before_it_writes(source, target):
    assert find(run_pass(lower_to_loops, update(source, target)), "alloc")


def test_an_empty_update_does_not_read_the_row_that_it_would_save():
    result = run_pass(
        lower_to_loops,
        """
        func "f"(%n: i64 in [0, 3], %m: i64[%n, 4]) {
          assign %m, %n, 4 <distinct=true> |%i: i64, %j: i64| {
            %x: i64 = load %m, 0, %j
            %y: i64 = invert %x
            yield %y, %i, %j
          }
        }""",
    )
    assert find(result, "alloc")


def test_a_scatter_keeps_its_order_and_reads_its_indices_first():
    result = run_pass(
        lower_to_loops,
        """
        func "f"(%a: i64[4]) {
          assign %a, 4 |%i: i64| {
            %k: i64 = load %a, %i
            %j: i64 = bitwise_and %k, 3
            yield %i, %j
          }
        }""",
    )
    assert result.body.ops[-1].kind.name == "for"
