import pytest

from jitcore.ir.analysis.aliasing import Aliases, buffer_of
from jitcore.ir.text.parser import parse_function


def analyse(body):
    """The analysis, and the arrays that the one `call` in the body is asked about."""
    function = parse_function(f'func "f"(%a: f64[4], %b: f64[4], %z: f64[4], %c: bool) <overlaps=[[0, 2]]> {{{body}}}')
    (question,) = (op for op in function.body.walk() if op.attrs.get("name") == "ask")
    return Aliases(function), question.operands


def ask(names):
    return f'\n call {names} <name="ask">\n'


def loop(body, yields, initial="%a, %b"):
    return (
        f"%p: f64[4], %q: f64[4] = for 0, 9, {initial} |%i: i64, %x: f64[4], %y: f64[4]| {{{body}\n yield {yields} }}"
    )


NEW = "\n%t: f64[4] = alloc\n"
VIEW = "\n%v: f64[2] = view %a |%i: i64| { yield 2*%i }\n"
EITHER = f"%r: f64[4] = if %c {{ yield %a }} {{ {NEW} yield %t }}"

DISTINCT = {
    "separate arguments": ask("%a, %b"),
    "a new array": NEW + ask("%a, %t"),
    "a view of another": VIEW + ask("%v, %b"),
    "a join of others": EITHER + ask("%r, %b"),
    "swapped buffers": loop(ask("%x, %y"), "%y, %x"),
    "swapped buffers afterwards": loop("", "%y, %x") + ask("%p, %q"),
    "the newest and the one before": loop(NEW + ask("%x, %y"), "%t, %x"),
    "a library's new array": '%r: f64[4] = call %a <name="sort">' + ask("%r, %a"),
}
ALIASED = {
    "overlapping arguments": ask("%a, %z"),
    "a view of an overlapping argument": VIEW + ask("%v, %z"),
    "a join": EITHER + ask("%r, %a"),
    "a join and what its arm made": EITHER + ask("%r, %t"),
    "a swapped buffer and either origin": loop(ask("%x, %b"), "%y, %x"),
    "swapped buffers that start as one": loop(ask("%x, %y"), "%y, %x", "%a, %a"),
    "buffers that become one": loop(ask("%x, %y"), "%y, %y"),
    "buffers that become one in two steps": loop(ask("%x, %y"), "%y, %b", "%b, %a"),
    "a library's view": '%r: f64[4] = call %a <name="squeeze", views=true>' + ask("%r, %z"),
    "an array from a list": NEW + "%o: i64, %w: i64 = pin %t\n %r: f64[4] = unpin %o, %w" + ask("%r, %t"),
}


@pytest.mark.parametrize("name", DISTINCT | ALIASED)
def test_pair(name):
    aliases, (first, second) = analyse((DISTINCT | ALIASED)[name])
    assert aliases.may_alias(first, second) == aliases.may_alias(second, first) == (name in ALIASED)


@pytest.mark.parametrize("name", DISTINCT | ALIASED)
def test_picking_the_buffers_that_alias_others(name):
    aliases, arrays = analyse((DISTINCT | ALIASED)[name])
    first, second = map(buffer_of, arrays)
    for other in (first, second):
        assert aliases.aliasing([first, second], {other}) == ({first, second} if name in ALIASED else {other})


@pytest.mark.parametrize(
    ("body", "visible"),
    [
        (VIEW + ask("%v"), True),
        (NEW + ask("%t"), False),
        (NEW + "publish %t <slot=0>" + ask("%t"), True),
        (NEW + loop(ask("%x") + NEW, "%t, %y", "%t, %t"), False),
        (NEW + loop(ask("%x") + NEW + "publish %t <slot=0>", "%t, %y", "%t, %t"), True),
    ],
    ids=["an argument", "a temporary", "published", "carried", "published by the iteration before"],
)
def test_whether_the_caller_sees_a_write(body, visible):
    aliases, (array,) = analyse(body)
    assert aliases.is_visible(array) == visible
