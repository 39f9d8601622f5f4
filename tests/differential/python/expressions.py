"""Numbers, conditions, and the objects that can be shared."""

import contextlib

from tests.differential.python.scope import KEYS, NUMBER_ATTRIBUTES, Scope, kind_of
from tests.differential.rules import Rejected, Rules, require

SHARED = ("list", "dict", "object", "ndarray")
BIG_INTS = ("2**62", "2**63", "-2**63", "2**64 + 1", "10**30")

NUMBERS, CONDITIONS, FRESH = Rules(), Rules(), Rules()


def literal(scope: Scope) -> str:
    return scope.one_of("0", "1", "2", "3", "-1", "7", "0.5", "1.5", "-2.0", "0.1")


def attribute(scope: Scope) -> str:
    return scope.rng.choice(NUMBER_ATTRIBUTES)


def key(scope: Scope) -> str:
    return scope.rng.choice(KEYS)


def number(scope: Scope, depth: int = 1) -> str:
    """An expression that binds as tightly as a name."""
    with contextlib.suppress(Rejected):
        if depth and scope.chance(0.6):
            text = NUMBERS.apply(scope, depth - 1)
            require(kind_of(scope.evaluate(text)) == "number")
            return text
    with contextlib.suppress(Rejected):
        if scope.chance(0.85):
            return scope.place("number").text
    return literal(scope)


def condition(scope: Scope) -> str:
    with contextlib.suppress(Rejected):
        text = CONDITIONS.apply(scope)
        scope.evaluate(f"not ({text})")
        return text
    return f"{number(scope, 0)} > 1"


def shared(scope: Scope) -> str:
    """A mutable object, old or new."""
    with contextlib.suppress(Rejected):
        if scope.chance(0.1) and kind_of(scope.evaluate(item := picked(scope))) in SHARED:
            return item
        if scope.chance(0.5):
            return scope.place(*SHARED).text
    return fresh(scope)


def fresh(scope: Scope) -> str:
    text = FRESH.apply(scope)
    scope.evaluate(text)
    return text


def numbers(scope: Scope) -> str:
    """A list of numbers."""
    return scope.place("list", where=lambda place: all(kind_of(item) == "number" for item in place.value)).text


def picked(scope: Scope) -> str:
    """An item whose position is known only at run time."""
    require("n" in scope.names)
    items = scope.place("list", where=lambda place: len(place.value) > 1)
    return f"{items}[{scope.one_of('n % 2', 'n % 2', '-(n % 2)', 'int(s > 1)')}]"


def iterable(scope: Scope) -> str:
    """Of a few numbers."""
    if scope.offers.get("generator") and scope.chance(0.6):
        return f"{scope.offered('generator')}({number(scope, 0)})"
    return scope.one_of(f"{numbers(scope)}[:3]", f"({number(scope, 0)}, {number(scope, 0)})", "range(3)")


def call(scope: Scope, depth: int = 0) -> str:
    """Every function and method takes one number."""
    if scope.offers.get("method") and scope.chance(0.55):
        callee = f"{scope.place('object', where=lambda place: hasattr(type(place.value), 'step'))}.step"
    else:
        callee = scope.place("function", "object", where=lambda place: callable(place.value)).text
    argument = number(scope, depth)
    return f"{callee}({'k=' * scope.chance(0.1)}{argument})"


def protocol(scope: Scope, purpose: str) -> str:
    """A use of some special method that a class has defined."""
    return scope.offered(purpose).format(a=scope.target("object"), b=scope.place("object"), k=number(scope, 0))


@NUMBERS.add(8)
def _arithmetic(scope: Scope, depth: int) -> str:
    if scope.chance(0.4):
        return f"({number(scope, depth)} {scope.one_of('*', '*', '/', '//', '%')} {scope.one_of('2', '3', '0.5')})"
    return f"({number(scope, depth)} {scope.one_of('+', '+', '-')} {number(scope, depth)})"


@NUMBERS.add(2)
def _built_in(scope: Scope, depth: int) -> str:
    a, b = number(scope, depth), number(scope, 0)
    return scope.one_of(f"abs({a})", f"max({a}, {b})", f"min({a}, {b})", f"int({a})", f"float({a})", f"round({a})")


@NUMBERS.add(1)
def _big(scope: Scope, depth: int) -> str:
    a = f"int({number(scope, 0)})"
    require(scope.chance(0.5))
    return scope.one_of(f"({a} * 2**61)", f"({a} << 62)", f"(({a} * 6364136223846793005 + 1) % 2**64)")


@NUMBERS.add(7)
def _call(scope: Scope, depth: int) -> str:
    return call(scope, depth)


@NUMBERS.add(2)
def _either(scope: Scope, depth: int) -> str:
    a, b = number(scope, depth), number(scope, depth)
    return scope.one_of(f"({a} if {condition(scope)} else {b})", f"({a} or {b})", f"({a} and {b})")


@NUMBERS.add(5)
def _with_default(scope: Scope, depth: int) -> str:
    if scope.chance(0.6):
        return f"getattr({scope.place('object', 'class')}, {attribute(scope)!r}, {literal(scope)})"
    return f"{scope.place('dict')}.get({key(scope)}, {literal(scope)})"


@NUMBERS.add(3)
def _length(scope: Scope, depth: int) -> str:
    return f"len({scope.place('list', 'dict', 'object', where=lambda place: hasattr(type(place.value), '__len__'))})"


@NUMBERS.add(2)
def _reduction(scope: Scope, depth: int) -> str:
    source = iterable(scope)
    return scope.one_of(
        f"sum({source})",
        f"max({source}, default=0)",
        f"sum(e + {number(scope, 0)} for e in {source})",
        f"next(iter({source}), 0)",
        f"len([e for e in {source} if e > {number(scope, 0)}])",
    )


@NUMBERS.add(10)
def _protocol(scope: Scope, depth: int) -> str:
    return protocol(scope, "number")


@NUMBERS.add(3)
def _picked(scope: Scope, depth: int) -> str:
    item = picked(scope)
    return item + {"object": f".{attribute(scope)}", "list": "[0]"}.get(kind_of(scope.evaluate(item)), "")


@NUMBERS.add(1)
def _through_a_collection(scope: Scope, depth: int) -> str:
    a, b = number(scope, 0), number(scope, 0)
    return scope.one_of(
        f"len({{{a}, {b}, 1}})",
        f"{{{a}: 1, 2: 3}}.get({b}, 4)",
        f"collections.Counter([{a}, {b}])[1]",
        f"collections.deque([{a}, {b}], 1)[0]",
        f"sorted([{a}, {b}], key=lambda e: -e)[0]",
        f"len(str({a}))",
    )


@NUMBERS.add(3)
def _member(scope: Scope, depth: int) -> str:
    member = scope.place("member")
    return scope.one_of(f"{member}.value", f"len({member}.name)", f"({member} + 1)", f"{member}.scaled(2)")


@CONDITIONS.add(8)
def _comparison(scope: Scope) -> str:
    return f"{number(scope, 0)} {scope.one_of('<', '>', '>=', '==', '!=')} {number(scope, 0)}"


@CONDITIONS.add(3)
def _identity(scope: Scope) -> str:
    a = scope.place("list", "dict", "object", "member")
    return f"{a} {scope.one_of('is', 'is', 'is not', '==', '!=')} {scope.place(kind_of(a.value))}"


@CONDITIONS.add(2)
def _truth(scope: Scope) -> str:
    return scope.one_of("", "not ") + scope.place("list", "dict", "object", "member").text


@CONDITIONS.add(3)
def _presence(scope: Scope) -> str:
    match scope.one_of("attribute", "key", "item"):
        case "attribute":
            return f"hasattr({scope.place('object', 'class')}, {attribute(scope)!r})"
        case "key":
            return f"{key(scope)} in {scope.place('dict')}"
    return f"{number(scope, 0)} in {numbers(scope)}"


@CONDITIONS.add(3)
def _type(scope: Scope) -> str:
    if scope.chance(0.3):
        return f"isinstance({number(scope, 0)}, {scope.one_of('int', 'float', 'bool')})"
    a, cls = scope.place("object"), scope.offered("type")
    return scope.one_of(f"isinstance({a}, {cls})", f"isinstance({a}, {cls})", f"type({a}) is {cls}", f"callable({a})")


@CONDITIONS.add(3)
def _protocol_test(scope: Scope) -> str:
    return protocol(scope, "condition")


@FRESH.add(5)
def _display(scope: Scope) -> str:
    a, b = number(scope, 0), number(scope, 0)
    return scope.one_of(f"[{a}, {b}]", f"[{a}]", "[]", f"{{'x': {a}, {key(scope)}: {b}}}", f"dict(y={a})")


@FRESH.add(3)
def _holder(scope: Scope) -> str:
    a = scope.place(*SHARED)
    return scope.one_of(f"[{a}]", f"[{a}, {a}]", f"[{a}] * 2", f"{{'z': {a}}}", f"({a}, {number(scope, 0)})")


@FRESH.add(6)
def _instance(scope: Scope) -> str:
    return f"{scope.offered('class')}({number(scope, 0)})"


@FRESH.add(3)
def _copy(scope: Scope) -> str:
    a = scope.place(*SHARED)
    forms = {
        "list": ("{}[:]", "list({})", "{}.copy()", "{} + [1]", "{}[::-1]", "[e for e in {}]", "sorted({})"),
        "dict": ("dict({})", "{}.copy()", "{{**{}, 'y': 2}}", "list({}.values())", "{} | {{'z': 1}}"),
        "object": ("copy.copy({})", "copy.copy({})", "dataclasses.replace({}, x=2)", "vars({})", "type({})(1)"),
        "ndarray": ("{}.copy()", "{} * 2", "{}[::-1]"),
    }
    return scope.rng.choice(forms[kind_of(a.value)]).format(a)


@FRESH.add(1)
def _collected(scope: Scope) -> str:
    source = iterable(scope)
    return scope.one_of(f"list({source})", f"[*{source}]", f"[[e] for e in {source}]", f"dict(enumerate({source}))")
