import pytest

from jitcore.passes.array.block_vector_products import block_vector_products
from tests.passes.checking import check_pass, find, run_pass

SMALL = {"thread_threshold": 1, "exact": False, "rounds": 1}


def loop(stop="16", before="", vector="%x, %i, %k", matrix="%m, %k, %j", after=""):
    return f"""
    func "f"(%n: i64, %x: f64[16, 16], %m: f64[16, 32], %out: f64[16]) {{
      %last: i64 = for 0, {stop}, 0 |%i: i64, %carried: i64 in [0, 15]| {{
        {before}
        %p: f64[16] = map |%j: i64| {{
          %sum: f64 = forall 0, 16 <combine=["add"]> |%k: i64| {{
            %a: f64 = load {vector}
            %b: f64 = load {matrix}
            %term: f64 = multiply %a, %b
            yield %term
          }}
          yield %sum
        }}
        %y: f64 = load %p, 5
        store %y, %out, %i
        {after}
        yield %i
      }}
    }}"""


def in_range(index):
    return f'%ok: bool = within {index}, 16\n check %ok <error="IndexError", site=0>'


def test_a_strip_is_one_product():
    outer, inner = find(result := run_pass(block_vector_products, loop(), **SMALL), "for")
    assert len(find(result, "matmul")) == 1 and find(outer, "matmul") and not find(inner, "multiply")


def test_no_vector_is_read_ahead_of_its_check():
    given = loop(stop=str(2**63 - 1), before=in_range("%i"))
    assert find(run_pass(block_vector_products, given, **SMALL), "matmul")


def test_an_invariant_index_may_be_computed_in_the_loop():
    given = loop(before="%first: i64 = bitwise_and %n, 7", matrix="%m, %k, %j + %first")
    assert find(run_pass(block_vector_products, given, **SMALL), "matmul")


def test_no_matrix_is_read_at_an_index_that_may_have_overflowed():
    given = loop(before='check %ok <error="OverflowError", site=0>', matrix="%m, %k, %j + %first")
    index = """%natural: i64 = maximum %n, 0
        %ok: bool = exact %natural, 3 <of="mul">
        %first: i64 = minimum 3*%natural, 9
        %last"""
    check_pass(block_vector_products, given=given.replace("%last", index), **SMALL | {"rounds": 0})


STAYS = {
    "the vector depends on the iteration before": {"vector": "%x, %carried, %k"},
    "a check does": {"before": in_range("%carried + %i")},
    "the vector is always the same": {"vector": "%x, 3, %k"},
    "the loop writes the vectors": {"after": "store %y, %x, 15, 0"},
    "the loop writes the matrix": {"after": "store %y, %m, 0, 5"},
    "a window slides over the matrix": {"matrix": "%m, %k, %i + %j"},
    "the loop is short": {"stop": "15"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(block_vector_products, given=loop(**changes), **SMALL | {"rounds": 0})
