from jitcore.passes.gpu.placement.hoist_bounds import hoist_bounds
from tests.passes.checking import check_pass

BOUND = "%half: i64 = floor_divide %n, 2\n %m: i64 = minimum %half, 4"


def function(before="", inside="", attrs='<steps=["split i 2"]>'):
    return f"""
    func "f"(%a: i64[4], %n: i64 in [0, 12]) {{
      {before}
      kernel {attrs} {{
        {inside}
        forall 0, %m |%i: i64| {{
          %square: i64 = square %n
          store %square, %a, %i
        }}
      }}
    }}"""


def test_the_arithmetic_before_the_nest_leaves_the_kernel():
    check_pass(hoist_bounds, given=function(inside=BOUND), expect=function(before=BOUND))


def test_a_kernel_that_no_step_has_reshaped_is_left_alone():
    check_pass(hoist_bounds, given=function(inside=BOUND, attrs=""))


def test_a_load_stays_with_what_follows_it():
    check_pass(hoist_bounds, given=function(inside="%k: i64 = load %a, 0\n %m: i64 = bitwise_and %k, 3"))
