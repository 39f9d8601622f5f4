import pytest

from jitcore.passes.array.fuse_add_matmul import fuse_add_matmul
from tests.passes.checking import check_pass, find, run_pass

PARAMETERS = "%x: f64[3, 3], %y: f64[3, 3], %bias: f64[3], %a: f64, %k: i64 in [0, 1]"
ADD = "%w: f64 = add %u, %v"


def function(body=ADD, between="", at="%i, %j", type="f64[3, 3]", returned="%r"):
    return f"""
    func "f"({PARAMETERS}) {{
      %p: f64[3, 3] = matmul %x, %y
      {between}
      %r: {type} = map |%i: i64, %j: i64| {{
        %u: f64 = load %p, {at}
        %v: f64 = load %bias, %j
        {body}
        yield %w
      }}
      return {returned}
    }}"""


def in_place(body=ADD, between="", mark="<addmm=true>", rows=3):
    return f"""
    func "f"({PARAMETERS}) {{
      %p: f64[3, 3] = matmul %x, %y {mark}
      {between}
      assign %p, {rows}, 3 <distinct=true> |%i: i64, %j: i64| {{
        %u: f64 = load %p, %i, %j
        %v: f64 = load %bias, %j
        {body}
        yield %w, %i, %j
      }}
      return %p
    }}"""


SUMS = {
    "p + z": {},
    "z + p": {"body": "%w: f64 = add %v, %u"},
    "p - z": {"body": "%w: f64 = subtract %u, %v"},
    "z - p": {"body": "%w: f64 = subtract %v, %u"},
    "-p - z": {"body": "%t: f64 = negative %u\n %w: f64 = subtract %t, %v"},
    "p + z + a": {"body": "%t: f64 = add %u, %v\n %w: f64 = add %t, %a"},
    "a * p + exp(z)": {"body": "%t: f64 = multiply %a, %u\n %e: f64 = exp %v\n %w: f64 = add %t, %e"},
    "a factor is written in between": {"between": "store f64(9.0), %x, 0, 0"},
    "the addend is written in between": {"between": "store f64(9.0), %bias, 0"},
}


@pytest.mark.parametrize("changes", SUMS.values(), ids=SUMS)
def test_the_sum_is_formed_in_the_product(changes):
    check_pass(fuse_add_matmul, given=function(**changes), expect=in_place(**changes), rounds=3)


def test_an_update_of_the_whole_product_is_already_in_that_form():
    check_pass(fuse_add_matmul, given=in_place(mark=""), expect=in_place())
    check_pass(fuse_add_matmul, given=in_place(mark="", rows=2))


def test_of_two_products_one_takes_the_sum():
    given = function("%t: f64 = load %q, %i, %j\n %w: f64 = add %u, %t", "%q: f64[3, 3] = matmul %y, %x")
    result = run_pass(fuse_add_matmul, given)
    assert [op.attrs for op in find(result, "matmul")] == [{"addmm": True}, {}] and not find(result, "map")


def test_rows_that_may_be_broadcast_are_broadcast_in_the_factor():
    result = run_pass(fuse_add_matmul, function(at="%k*%i, %j"), exact=False)
    unused, product = find(result, "matmul")
    assert (unused.attrs, product.attrs) == ({}, {"addmm": True}) and not find(result, "map")
    assert product.operands[0].array.strides[0] == result.body.args[-1] * 3


STAYS = {
    "the product is written": {"between": "store f64(9.0), %p, 0, 0"},
    "the product is returned too": {"returned": "%r, %p"},
    "another element is read too": {"body": "%t: f64 = load %p, 0, 0\n %w: f64 = add %u, %t"},
    "the product is transposed": {"at": "%j, %i"},
    "the sum has another order": {"type": "f64[3, 3] order[1, 0]"},
    "the sum has fewer rows": {"type": "f64[2, 3]"},
    "it is not a sum": {"body": "%w: f64 = multiply %u, %v"},
    "the sum goes on": {"body": "%t: f64 = add %u, %v\n %w: f64 = tanh %t"},
    "the product is no term": {"body": "%t: f64 = multiply %u, %v\n %w: f64 = add %t, %a"},
    "the sum has another type": {
        "body": '%t: f32 = cast %u <to="float32">\n %w: f32 = add %t, %t',
        "type": "f32[3, 3]",
    },
    "a factor to broadcast is written in between": {"at": "%k*%i, %j", "between": "store f64(9.0), %x, 0, 0"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(fuse_add_matmul, given=function(**changes), rounds=2)


def test_stays_because_the_sum_is_repeated():
    given = function(between="for 0, 2 |%t: i64| {", returned="%r }")
    check_pass(fuse_add_matmul, given=given, rounds=1)
