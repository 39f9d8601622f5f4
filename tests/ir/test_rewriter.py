"""A `LocalReplacer` gives the program that a `Replacer` gives, and keeps the ops that it need not copy."""

import pytest

from jitcore.ir import ops
from jitcore.ir.rewriter import LocalReplacer, Replacer
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify

PROGRAM = """func "f"(%a: f64[9], %n: i64, %c: bool) {
  %fits: bool = less %n, 9
  check %fits <site=0, error="IndexError">
  %m: i64 = maximum %n, 2
  forall 0, %n <loop="plain"> |%i: i64| { store f64(1.0), %a, %i }
  kernel <name="kernel"> {
    %total: f64 = forall 0, %n <combine=["add"], loop="sum"> |%j: i64| {
      %x: f64 = load %a, %j
      yield %x
    }
    forall 0, %n <loop="reader"> |%k: i64| { store %total, %a, %k }
  }
  %r: f64[9] = if %c {
    %t: f64[9] = alloc
    forall 0, 9 <loop="in an arm"> |%l: i64| { store f64(2.0), %t, %l }
    yield %t
  } {
    yield %a
  }
  forall 0, 9 <loop="last"> |%p: i64| { store f64(3.0), %r, %p }
}"""


def loops(function):
    return {op.attrs["loop"]: op for op in function.body.walk() if "loop" in op.attrs}


def clamped(self, op, adds_scratch):
    """The `minimum` folds only if the check is known, and the `maximum` is the function's own only if that is."""
    b, n = self.b, self.value(op.operands[1])
    if adds_scratch:
        b.alloc(self.arrays[0].array)
    if "plain" in op.attrs.values():
        n = b.apply("maximum", b.apply("minimum", n, 8), 2)
    return self.copy(op, [op.operands[0], n])


@pytest.mark.parametrize(
    ("name", "adds_scratch", "copied"),
    [
        ("plain", False, ["plain"]),
        ("plain", True, ["plain", "sum", "reader", "in an arm", "last"]),
        ("sum", False, ["sum", "reader"]),
        ("reader", True, ["reader"]),
        ("in an arm", False, ["in an arm"]),
        ("in an arm", True, ["in an arm", "last"]),
    ],
)
def test_only_what_follows_a_new_variable_is_copied(name, adds_scratch, copied):
    def replaced(base, function):
        replacer = type("Clamper", (base,), {"replace": clamped, "arrays": function.body.args})
        return replacer({loops(function)[name]: adds_scratch}).run(function)

    before = loops(function := parse_function(PROGRAM))
    verify(function := replaced(LocalReplacer, function))
    assert format_function(function) == format_function(replaced(Replacer, parse_function(PROGRAM)))
    assert [key for key, op in loops(function).items() if op is not before[key]] == copied
    assert sum(op.kind is ops.ALLOC for op in function.body.walk()) == 1 + adds_scratch
