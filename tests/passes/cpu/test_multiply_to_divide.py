import numpy as np
import pytest

import jitcore
from jitcore.passes.cpu.tune.multiply_to_divide import multiply_to_divide
from tests.backends.llvm.elementwise.harness import edge_values, random_bits
from tests.passes.checking import check_pass, find, run_pass


def function(type="i64", divisor="%d", loop="forall 0, 40"):
    return f"""
    func "f"(%a: {type}[40], %d: {type}, %out: {type}[2, 40]) {{
      {loop} |%i: i64| {{
        %x: {type} = load %a, %i
        %quotient: {type} = floor_divide %x, {divisor}
        %rest: {type} = remainder %x, {divisor}
        store %quotient, %out, 0, %i
        store %rest, %out, 1, %i
      }}
    }}"""


@pytest.mark.parametrize("type", ["i8", "u32", "i64"])
def test_the_multiplier_is_found_once_before_the_loop(type):
    result = run_pass(multiply_to_divide, function(type))
    (loop,) = find(result, "forall")
    assert len(find(result, "division_multiplier")) == len(find(loop, "multiply_high")) == 1
    assert not find(result, "floor_divide") + find(result, "remainder") + find(loop, "division_multiplier")


STAYS = {
    "the divisor changes": {"divisor": "%i"},
    "a constant divides narrow numbers": {"type": "i32", "divisor": "i32(7)"},
    "the constant is a power of two": {"divisor": "8"},
    "the numbers are floats": {"type": "f64"},
    "the loop is short": {"loop": "forall 0, 9"},
    "the loop is serial": {"loop": "for 0, 40"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(multiply_to_divide, given=function(**changes), rounds=1)


def test_a_constant_divides_wide_numbers_by_a_multiplier_that_is_folded():
    result = run_pass(multiply_to_divide, function(divisor="7"))
    assert len(find(result, "multiply_high")) == 1
    assert not find(result, "floor_divide") + find(result, "division_multiplier")


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_native_code_agrees_with_numpy_for_constants(dtype):
    def fn(x):
        return x // 7, x % 1_000_000_007, x // (2**63 - 1), (x // -3, x % -10) if x.dtype.kind == "i" else ()

    x = np.concatenate([edge_values(dtype), random_bits(np.random.default_rng(0), dtype, 300)])
    np.testing.assert_equal(jitcore.jit(fn, strict=True)(x), fn(x))


def test_a_short_loop_multiplies_only_in_the_loops_inside_it():
    given = """
    func "f"(%d: i64, %out: i64[4, 40]) {
      forall 0, 4 |%i: i64| {
        %seldom: i64 = floor_divide %i, %d
        forall 0, 40 |%j: i64| {
          %often: i64 = remainder %j, %d
          %sum: i64 = add %seldom, %often
          store %sum, %out, %i, %j
        }
      }
    }"""
    result = run_pass(multiply_to_divide, given)
    assert len(find(result, "floor_divide")) == len(find(result, "multiply_high")) == 1
    assert not find(result, "remainder")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_native_code_agrees_with_numpy(dtype):
    rng, compiled = np.random.default_rng(0), jitcore.jit(lambda x, d: (x // d, x % d), strict=True)
    shifts = rng.integers(0, 8 * np.dtype(dtype).itemsize, 300).astype(dtype)
    numbers = np.concatenate([edge_values(dtype), random_bits(rng, dtype, 300) >> shifts])
    with np.errstate(all="ignore"):
        for divisor in numbers:
            multiples = numbers // divisor * divisor
            x = np.concatenate([numbers, multiples, multiples - 1])
            np.testing.assert_array_equal(compiled(x, divisor), (x // divisor, x % divisor))
    assert "multiply_high" in compiled.explain(x, divisor).stages[-1].ir
