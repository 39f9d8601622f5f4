import pytest

from jitcore.ir.analysis.structure import structure
from jitcore.ir.text.parser import parse_function

LOOP = """forall 0, 4 <loop="i"> |%i_: i64| {
  %t_: f64[4] = alloc
  %x_: f64 = load %a, %i_*%n + 1
  %y_: f64 = add %x_, f64(0.0)
  forall 0, 2 |%j_: i64| { store %y_, %t_, %j_ }
  store %y_, %t_, %i_
}"""


def are_equal(other, ignored=()):
    text = f'func "f"(%a: f64[99], %b: f64[99], %n: i64) {{ {LOOP.replace("_", "1")} {other.replace("_", "2")} }}'
    first, second = (structure(op, {}, ignored) for op in parse_function(text).body.ops)
    return first == second


def test_names_and_ignored_attributes_do_not_count():
    assert are_equal(LOOP) and are_equal(LOOP.replace('"i"', '"k"'), ignored=["loop"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"i"', '"k"'),
        ("load %a", "load %b"),
        ("+ 1", "+ 2"),
        ("%i_*%n", "%i_*%i_"),
        ("(0.0)", "(-0.0)"),
        ("f64[4]", "f64[5]"),
        ("add", "subtract"),
        ("store %y_, %t_, %j_", "store %x_, %t_, %j_"),
        ("%j_ }\n  store %y_, %t_, %i_", "%j_\n  store %y_, %t_, %i_ }"),
    ],
)
def test_everything_else_does(old, new):
    assert not are_equal(LOOP.replace(old, new))
