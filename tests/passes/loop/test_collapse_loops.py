import pytest

from jitcore.passes.loop.collapse_loops import collapse_loops
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(collapse_loops)


def function(value="%x", source="%a, %i, %j", rows="0, %n", columns="0, 3"):
    return f"""
    func "f"(%n: i64 in [0, 3], %a: i64[3, 3], %out: i64[3, 3]) {{
      forall {rows} |%i: i64| {{
        forall {columns} |%j: i64| {{
          %x: i64 = load {source}
          store {value}, %out, %i, %j
        }}
      }}
    }}"""


def test_contiguous_rows_become_one():
    check_pass(
        PASS,
        given=function(value="3*%i + %j"),
        expect="""
        func "f"(%n: i64 in [0, 3], %a: i64[3, 3], %out: i64[3, 3]) {
          forall 0, 3*%n |%k: i64| {
            %x: i64 = load %a, 0, %k
            store %k, %out, 0, %k
          }
        }""",
    )


def test_two_negative_counts_do_not_make_a_positive_one():
    result = run_pass(
        PASS,
        """
        func "f"(%n: i64 in [-2, 2], %out: i64[4]) {
          forall 0, %n |%i: i64| { forall 0, %n |%j: i64| { store 7, %out, %n*%i + %j } }
        }""",
    )
    assert len(find(result, "forall")) == 1


STAYS = {
    "a counter is used as a value": {"value": "%j"},
    "a row is broadcast": {"source": "%a, 0, %j"},
    "an operand is transposed": {"source": "%a, %j, %i"},
    "rows are cut short": {"columns": "0, 2"},
    "the first row is skipped": {"rows": "1, %n"},
    "the nest is triangular": {"columns": "0, %i"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(PASS, given=function(**changes))
