import pytest

from jitcore.passes.gpu.restructure.pack_operands import pack_operands
from tests.passes.checking import check_pass

UNADDRESSABLE = {
    "every other column": "f64[3, 3] strides[6, 2] = view %a |%i: i64, %j: i64| { yield %i, 2*%j }",
    "reversed rows": "f64[3, 3] strides[-6, 1] = view %a |%i: i64, %j: i64| { yield 2 - %i, %j }",
    "one row repeated": "f64[3, 3] strides[0, 1] = view %a |%i: i64, %j: i64| { yield 0, %j }",
    "rows that overlap": "f64[3, 3] strides[1, 1] = view %a |%i: i64, %j: i64| { yield 0, %i + %j }",
}
ADDRESSABLE = {
    "rows with gaps": "f64[3, 3] strides[6, 1] = view %a |%i: i64, %j: i64| { yield %i, %j + 1 }",
    "a transpose": "f64[3, 3] order[1, 0] strides[1, 6] = view %a |%i: i64, %j: i64| { yield %j, %i }",
}


def function(view, copy="", factors="%v, %b"):
    return f"""
    func "f"(%a: f64[3, 6], %b: f64[3, 3]) {{
      %v: {view}
      {copy}
      %p: f64[3, 3] = matmul {factors}
      return %p
    }}"""


@pytest.mark.parametrize("factors", ["{}, %b", "%b, {}"])
@pytest.mark.parametrize("view", UNADDRESSABLE.values(), ids=UNADDRESSABLE)
def test_a_matrix_that_cublas_cannot_address_is_copied(view, factors):
    index = view.partition("yield")[2].rstrip("}")
    copy = f"%c: f64[3, 3] = map |%i: i64, %j: i64| {{ %x: f64 = load %a, {index}\n yield %x }}"
    given, expect = function(view, "", factors.format("%v")), function(view, copy, factors.format("%c"))
    check_pass(pack_operands, given=given, expect=expect, exact=False, rounds=1)


@pytest.mark.parametrize("view", ADDRESSABLE.values(), ids=ADDRESSABLE)
def test_contiguous_rows_or_columns_are_used_as_they_are(view):
    check_pass(pack_operands, given=function(view), rounds=1)
