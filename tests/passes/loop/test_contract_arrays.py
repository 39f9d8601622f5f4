import pytest

from jitcore.passes.loop.contract_arrays import contract_arrays
from tests.passes.checking import check_pass


def function(row="%i", after=""):
    return f"""
    func "f"(%a: i64[4, 3]) {{
      %t: i64[4, 3] = alloc
      forall 0, 4 |%i: i64| {{
        forall 0, 3 |%j: i64| {{ store %i + %j, %t, {row}, %j }}
        forall 0, 3 |%j: i64| {{
          %x: i64 = load %t, {row}, 2 - %j
          store %x, %a, %i, %j
        }}
      }}
      {after}
    }}"""


def test_an_array_shrinks_to_one_row():
    check_pass(
        contract_arrays,
        given=function(),
        expect="""
        func "f"(%a: i64[4, 3]) {
          forall 0, 4 |%i: i64| {
            %t: i64[3] = alloc
            forall 0, 3 |%j: i64| { store %i + %j, %t, %j }
            forall 0, 3 |%j: i64| {
              %x: i64 = load %t, 2 - %j
              store %x, %a, %i, %j
            }
          }
        }""",
    )


@pytest.mark.parametrize("after", ["return %t", "%y: i64 = load %t, 1, 1\n return %y"])
def test_an_array_that_outlives_the_loop_stays_whole(after):
    check_pass(contract_arrays, given=function(after=after))


def test_a_serial_loop_may_need_earlier_rows():
    check_pass(
        contract_arrays,
        given="""
        func "f"(%a: i64[4]) {
          %t: i64[4] = alloc
          for 0, 4 |%i: i64| {
            store %i, %t, %i
            %x: i64 = load %t, 0
            store %x, %a, %i
          }
        }""",
    )
