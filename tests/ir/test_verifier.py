import pytest

from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.rewriter import Rewriter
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
        ("%y: f64 = negative %x <lanes=4>", "unknown attribute lanes; it takes none"),
        ("for 0, %n <lanes=4> |%i: i64| { }", "unknown attribute lanes; it takes loop, "),
        ("%y: f32 = cast %x", "lacks the attribute to"),
        ("publish %a <site=0>", "lacks the attribute slot"),
        ('return <site="0">', "site='0', which must be an integer"),
        ("return <site=true>", "must be an integer"),
        ("check %c <error=3>", "must be a string"),
        ('call <name="f", outside=1>', "must be true or false"),
        ("%t: f64[4] = alloc <stack=false>", "stack=False, which must be true$"),
        ('%k: i64 = search %a, %x <side="up">', "must be one of left, right"),
        ('%y: f64 = forall 0, 4 <combine="add"> |%i: i64| { yield %x }', "must be a list"),
        ('%y: f64 = forall 0, 4 <combine=["subtract"]> |%i: i64| { yield %x }', "each one of add, multiply"),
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


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("pure=true", "unknown attribute pure"),
        ("words=0", "must be a list"),
        ("overlaps=[[0, 1]]", "not pairs of array parameters"),
        ("overlaps=[[0, 2, 0]]", "not pairs of array parameters"),
    ],
)
def test_the_attributes_of_a_function(attributes, message):
    with pytest.raises(InvalidIR, match=f"the function .*{message}"):
        verify(parse_function(f'func "f"(%a: f64[4], %x: f64, %b: f64[4]) <{attributes}> {{ }}'))


def test_an_array_is_younger_than_those_that_dominate_it():
    function = parse("%s: f64[4] = alloc\n %t: f64[4] = alloc")
    verify(function)
    function.body.ops.reverse()
    with pytest.raises(InvalidIR, match=r"alloc at bad\.ir:2 defines an array that is older"):
        verify(function)
    verify(Rewriter().run(function))


def test_the_result_of_a_branch_is_younger_than_the_arrays_in_it():
    function = parse("%r: f64[4] = if %c { %t: f64[4] = alloc\n yield %t } { yield %a }")
    branch, alloc = function.body.walk()
    assert Aliases(function).may_alias(branch.result, alloc.result)
    branch.result.id, alloc.result.id = alloc.result.id, branch.result.id
    assert not Aliases(function).may_alias(branch.result, alloc.result)  # the wrong answer that the rule prevents
    with pytest.raises(InvalidIR, match=r"if at bad\.ir:2 defines an array that is older"):
        verify(function)


def test_arms_and_scalars_may_be_in_any_order():
    function = parse("%y: f64 = sin %x\n %z: f64 = cos %x\n if %c { %s: f64[4] = alloc } { %t: f64[4] = alloc }")
    function.body.ops[:2] = function.body.ops[1::-1]
    function.body.ops[2].regions.reverse()
    verify(function)
