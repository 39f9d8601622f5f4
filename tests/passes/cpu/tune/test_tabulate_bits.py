import random

import numpy as np
import pytest

from jitcore.ir.interpreter import interpret
from jitcore.ir.text.parser import parse_function
from jitcore.passes.cpu.tune.tabulate_bits import tabulate_bits
from tests.passes.checking import check_pass, find, run_pass

TESTED = """
    %bit#: TYPE = bitwise_and %r#, TYPE(MASK)
    %set#: bool = cast %bit# <to="bool">
    %moved#: TYPE = SHIFT %r#, TYPE(1)
"""
STEPS = {
    "select": TESTED + "%mixed#: TYPE = bitwise_xor %moved#, TYPE(POLY)\n%r+: TYPE = select %set#, %mixed#, %moved#",
    "branch": TESTED
    + "%r+: TYPE = if %set# { yield %moved# } { %mixed#: TYPE = bitwise_xor %moved#, TYPE(POLY)\nyield %mixed# }",
    "mask": TESTED
    + """%one#: TYPE = cast %set# <to="NAME">
    %all#: TYPE = negative %one#
    %some#: TYPE = bitwise_and %all#, TYPE(POLY)
    %r+: TYPE = bitwise_xor %moved#, %some#""",
    "product": TESTED
    + """%one#: TYPE = cast %set# <to="NAME">
    %some#: TYPE = multiply %one#, TYPE(POLY)
    %r+: TYPE = bitwise_xor %some#, %moved#""",
}


def function(step=STEPS["select"], count=8, type="i64", shift="right_shift", mask=1, poly=0xA001):
    steps = "\n".join(step.replace("#", str(k)).replace("%r+", f"%r{k + 1}") for k in range(count))
    text = f"""
    func "f"(%data: u8[5], %seed: TYPE) {{
      %last: TYPE = for 0, 5, %seed |%i: i64, %register: TYPE| {{
        %byte: u8 = load %data, %i
        %wide: TYPE = cast %byte <to="NAME">
        %r0: TYPE = bitwise_xor %register, %wide
        {steps}
        yield %r{count}
      }}
      return %last
    }}"""
    name = {"i": "int", "u": "uint"}[type[0]] + type[1:]
    for word, value in {"TYPE": type, "NAME": name, "SHIFT": shift, "MASK": mask, "POLY": poly}.items():
        text = text.replace(word, str(value))
    return text


@pytest.mark.parametrize("seed", range(24))
def test_a_register_of_any_kind_takes_eight_steps_at_once(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    kind, bits, count = choose.choice("iu"), choose.choice([16, 32, 64]), choose.choice([5, 8, 16])
    shift, mask = choose.choice([("right_shift", 1), ("left_shift", 1 << bits - 2)])
    step = list(STEPS.values())[seed % len(STEPS)]
    given = function(step, count, f"{kind}{bits}", shift, mask, choose.getrandbits(bits - 1))
    result = run_pass(tabulate_bits, given, rounds=2)
    assert len(find(result, "lookup")) == -(-count // 8)
    for _ in range(4):
        arguments = rng.integers(0, 256, 5, np.uint8), rng.integers(0, 256, 8, np.uint8).view(f"{kind}{bits // 8}")[0]
        assert interpret(result, arguments) == interpret(parse_function(given), arguments)


KEPT = {
    "the arms differ by more than a constant": {"step": STEPS["select"].replace("bitwise_xor", "add")},
    "several bits are tested": {"mask": 3},
    "the chain is short": {"count": 3},
    "an arm computes something else": {"step": STEPS["branch"].replace("bitwise_xor", "multiply")},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_branches_stay(reason):
    check_pass(tabulate_bits, given=function(**KEPT[reason]), rounds=1)
