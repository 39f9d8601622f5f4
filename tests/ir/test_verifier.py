import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.verifier import InvalidIR, verify


def parse(body):
    return parse_function(f'func "f"(%a: f64[4], %x: f64, %n: i64, %c: bool) {{\n{body}\n}}', "bad.ir")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if %c { %y: f64 = negative %x } { } return %y", "not in scope"),
        ("%y: f64 = negative %y", "not in scope"),
        ("%y: f32 = negative %x", "must have a result of type f64"),
        ("%y: f64 = add %x, %n", "has no loop"),
        ("%y: f64 = add %x", "wrong operands"),
        ("%y: f64 = load %a, 0, 0", "needs 1 indices"),
        ("%y: f64 = load %a, %x", "indices of type i64"),
        ("%y: f64 = load %a, %x + 1", "index expression"),
        ("%y: f64 = load %x", "wrong operands"),
        ("store %n, %a, 0", "another type"),
        ("%p: f64[4] = matmul %a, %a, %a", "needs two factors"),
        ("check %n", "needs a bool"),
        ("%y: f64 = select %c, %x, %n", "two values of one type"),
        ("%t: f64[%x] = alloc", "extent or stride"),
        ("if %c { }", "two regions"),
        ("%y: f64 = if %c { yield %x } { yield %n }", "joins different types"),
        ("%y: f64 = if %c { yield %x } { }", "wrong operands"),
        ("%y: f64 = for 0, %n, %n |%i: i64, %s: f64| { yield %s }", "joins different types"),
        ("for 0, %x |%i: i64| { }", "of type i64"),
        ("loop { yield %n }", "a bool last"),
        ("%t: f64[4] = map |%i: i64| { yield %i }", "one element of its result"),
        ("%v: f64[4] = view %a |%i: i64| { %j: i64 = invert %i yield %j }", "ops in its index map"),
    ],
)
def test_rejects(body, message):
    with pytest.raises(InvalidIR, match=f"at bad.ir:2 .*{message}"):
        verify(parse(body))


def test_every_op_needs_a_location():
    function = parse("return %x")
    verify(function)
    function.body.ops[0].loc = ()
    with pytest.raises(InvalidIR, match="no origin"):
        verify(function)


def test_a_value_is_defined_once():
    function = parse("%y: f64 = negative %x")
    function.body.ops *= 2
    with pytest.raises(InvalidIR, match="belongs to another op"):
        verify(function)
