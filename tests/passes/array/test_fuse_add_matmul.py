import pytest

from jitcore.passes.array.fuse_add_matmul import fuse_add_matmul
from tests.passes.checking import check_pass


def function(between="", combine="add", at="%i, %j", returned="%r"):
    return f"""
    func "f"(%x: f64[3, 3], %y: f64[3, 3], %bias: f64[3]) {{
      %p: f64[3, 3] = matmul %x, %y
      {between}
      %r: f64[3, 3] = map |%i: i64, %j: i64| {{
        %u: f64 = load %p, {at}
        %v: f64 = load %bias, %j
        %w: f64 = {combine} %u, %v
        yield %w
      }}
      return {returned}
    }}"""


def test_a_broadcast_addend_joins_the_product():
    check_pass(
        fuse_add_matmul,
        given=function(),
        expect="""
        func "f"(%x: f64[3, 3], %y: f64[3, 3], %bias: f64[3]) {
          %dead: f64[3, 3] = matmul %x, %y
          %rows: f64[3, 3] strides[0, 1] = view %bias |%i: i64, %j: i64| { yield %j }
          %r: f64[3, 3] = matmul %x, %y, %rows
          return %r
        }""",
    )


STAYS = {
    "a factor is written in between": {"between": "store f64(9.0), %x, 0, 0"},
    "the product is written": {"between": "store f64(9.0), %p, 0, 0"},
    "the product is returned too": {"returned": "%r, %p"},
    "the product is transposed": {"at": "%j, %i"},
    "it is not a sum": {"combine": "subtract"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(fuse_add_matmul, given=function(**changes))
