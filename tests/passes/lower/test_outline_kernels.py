from jitcore.passes.lower.outline_kernels import outline_kernels
from tests.passes.checking import check_pass, find, run_pass


def test_a_nest_is_named_after_the_operations_in_it():
    result = run_pass(
        outline_kernels,
        """
        func "f"(%a: f64[4]) {
          forall 0, 4 loc("exp" "m.py":3) |%i: i64| {
            %x: f64 = load %a, %i loc("exp" "m.py":3)
            store %x, %a, %i loc("a\\"; b" "m.py":4)
          }
        }""",
    )
    (kernel,) = result.body.ops
    assert kernel.attrs["name"] == "fused_exp_a_b"
    assert [origin.line for origin in kernel.loc] == [3, 4]


def test_a_loop_around_array_statements_is_host_code():
    result = run_pass(
        outline_kernels,
        """
        func "f"(%a: i64[4]) {
          for 0, 3 loc("for" "m.py":2) |%t: i64| {
            forall 0, 4 |%i: i64| { store %t, %a, %i }
            forall 0, 2 |%i: i64| { store %i, %a, %i }
          }
        }""",
    )
    (loop,) = result.body.ops
    assert loop.kind.name == "for" and len(find(loop, "kernel")) == 2


def test_loops_that_return_or_seldom_run_are_not_kernels():
    check_pass(
        outline_kernels,
        given="""
        func "f"(%a: i64[4], %c: bool) {
          for 0, 4 <checked=true> |%i: i64| { store %i, %a, %i }
          for 0, 4 |%i: i64| { if %c { return %i } { } }
        }""",
    )


def test_kernels_inside_others_and_loops_that_run_once_dissolve():
    result = run_pass(
        outline_kernels,
        """
        func "f"(%a: i64[4]) {
          %total: i64 = forall 0, 4 <combine=["add"]> |%i: i64| {
            kernel { for 0, 1 |%j: i64| { store %i + %j, %a, %i } }
            yield %i
          }
          return %total
        }""",
    )
    assert [op.kind.name for op in result.body.walk()] == ["kernel", "forall", "store", "return"]


def test_only_the_first_arm_of_a_rare_branch_has_rare_kernels():
    result = run_pass(
        outline_kernels,
        """
        func "f"(%a: i64[4], %c: bool) {
          if %c <rare=true> { forall 0, 4 |%i: i64| { store %i, %a, %i } } { forall 0, 4 |%j: i64| { store 0, %a, %j } }
        }""",
    )
    assert ["rare" in kernel.attrs for kernel in find(result, "kernel")] == [True, False]
