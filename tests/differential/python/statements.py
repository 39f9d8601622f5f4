"""The bodies of functions: writes, calls, output, control flow and exceptions."""

import contextlib
import re

from tests.differential.program import Statement
from tests.differential.python.expressions import (
    SHARED,
    attribute,
    call,
    condition,
    iterable,
    key,
    number,
    numbers,
    picked,
    protocol,
    shared,
)
from tests.differential.python.scope import Scope, kind_of
from tests.differential.rules import Rejected, Rules, require

MAX_DEPTH = 2
CAUGHT = ("Exception", "Exception", "LookupError", "(AttributeError, ZeroDivisionError)", "ValueError")

WRITES, STATEMENTS = Rules(), Rules()


def block(scope: Scope, most: int = 2, rules: Rules = STATEMENTS) -> tuple[Statement, ...]:
    statements = []
    for _ in range(scope.rng.randint(most // 2 or 1, most)):
        with contextlib.suppress(Rejected):
            statements += rules.apply(scope)
    return tuple(statements)


def function(header: str, body: tuple[Statement, ...]) -> Statement:
    """A definition that declares the globals and cells, named g0 and c0 and so on, that it assigns."""
    text, declarations = "\n".join(map(str, body)), []
    for keyword, prefix in (("global", "g"), ("nonlocal", "c")):
        names = re.findall(rf"(?:^ *|, )({prefix}\d+)(?=(?:, \S+)? [-+*]?= )", text, re.MULTILINE)
        declarations += [Statement(f"{keyword} {name}") for name in dict.fromkeys(names)]
    return Statement(header, (*declarations, *body))


def _inner(scope: Scope, *names: str, **changes: object) -> Scope:
    require(scope.depth < MAX_DEPTH)
    return scope.nested(*names, **changes)


# Writes


@WRITES.add(8)
def _store_number(scope: Scope) -> list[Statement]:
    target = scope.target("number")
    if scope.chance(0.15):
        return scope.run(f"{target} *= {scope.one_of('2', '0.5', '-1')}")
    return scope.run(f"{target} {scope.one_of('=', '=', '+=', '-=')} {number(scope)}")


@WRITES.add(5)
def _set_attribute(scope: Scope) -> list[Statement]:
    owner, name, value = scope.place("object"), attribute(scope), number(scope)
    rare = (
        f"setattr({owner}, {name!r}, {value})",
        f"object.__setattr__({owner}, {name!r}, {value})",
        f"{owner}.__dict__[{name!r}] = {value}",
        f"del {owner}.{name}",
    )
    return scope.run(scope.rng.choice(rare) if scope.chance(0.2) else f"{owner}.{name} = {value}")


@WRITES.add(5)
def _change_list(scope: Scope) -> list[Statement]:
    items, value = numbers(scope), number(scope)
    growing = (f".append({value})", f".append({value})", f".insert(0, {value})", f".extend([{value}, 1])")
    others = (".pop()", ".pop(0)", ".reverse()", ".sort()", ".clear()", f"[:1] = [{value}, 2]", f" += [{value}]")
    return scope.run(items + scope.rng.choice(growing if scope.chance(0.6) else others))


@WRITES.add(4)
def _change_dict(scope: Scope) -> list[Statement]:
    table, which, value = scope.place("dict"), key(scope), number(scope)
    return scope.run(
        scope.one_of(
            *[f"{table}[{which}] = {value}"] * 3,
            f"{table}[{which}] = {table}.get({which}, 0) + {value}",
            f"{table}.setdefault({which}, {value})",
            f"{table}.pop({which}, None)",
            f"{table}.update({{{which}: {value}}})",
            f"del {table}[{which}]",
        )
    )


@WRITES.add(5)
def _store_shared(scope: Scope) -> list[Statement]:
    value = shared(scope)
    kind = kind_of(scope.evaluate(value))
    match scope.one_of("replace", "replace", "attribute", "attribute", "key", "append"):
        case "replace":
            return scope.run(f"{scope.target(kind)} = {value}")
        case "attribute":
            return scope.run(f"{scope.place('object')}.{'peer' if kind == 'object' else 'data'} = {value}")
        case "key":
            return scope.run(f"{scope.place('dict')}['z'] = {value}")
    holder = scope.place("list", where=lambda place: all(kind_of(item) == kind for item in place.value))
    return scope.run(f"{holder}.append({value})")


@WRITES.add(2)
def _store_in_picked(scope: Scope) -> list[Statement]:
    item = picked(scope)
    step = {"object": f".{attribute(scope)}", "list": "[0]", "dict": "['x']"}.get(kind_of(scope.evaluate(item)), "")
    return scope.run(f"{item}{step} {scope.one_of('=', '+=')} {number(scope, 0)}")


@WRITES.add(1)
def _swap(scope: Scope) -> list[Statement]:
    a = scope.target("number", *SHARED)
    b = scope.target(kind_of(a.value))
    return scope.run(f"{a}, {b} = {b}, {a}")


@WRITES.add(1)
def _update_array(scope: Scope) -> list[Statement]:
    return scope.run(f"{scope.place('ndarray')}{scope.one_of(' +=', '[:] =', '[1:] -=')} {number(scope, 0)}")


@WRITES.add(2)
def _protocol(scope: Scope) -> list[Statement]:
    return scope.run(protocol(scope, "statement"))


@WRITES.add(3)
def _call(scope: Scope) -> list[Statement]:
    return scope.run(call(scope))


# Other simple statements


@STATEMENTS.add(28)
def _write(scope: Scope) -> list[Statement]:
    return WRITES.apply(scope)


@STATEMENTS.add(9)
def _define_number(scope: Scope) -> list[Statement]:
    return scope.define("v", number(scope, 2) if scope.chance(0.8) else condition(scope))


@STATEMENTS.add(7)
def _define_shared(scope: Scope) -> list[Statement]:
    if scope.chance(0.15):
        a = scope.place(*SHARED)
        return scope.define("v", f"{a} if {condition(scope)} else {scope.place(kind_of(a.value))}")
    return scope.define("v", shared(scope))


@STATEMENTS.add(1)
def _closure(scope: Scope) -> list[Statement]:
    name = scope.fresh("local")
    definition = function(f"def {name}(k):", body(scope.nested("k", depth=MAX_DEPTH, exits=())))
    statements = scope.run(definition)
    scope.names.append(name)
    return statements + scope.define("v", f"{name}({number(scope, 0)})")


@STATEMENTS.add(1)
def _unpack(scope: Scope) -> list[Statement]:
    first, rest = scope.fresh("v"), scope.fresh("v")
    statements = scope.run(f"{first}, {scope.one_of('*', '*', '')}{rest} = {iterable(scope)}")
    scope.names += [first, rest]
    return statements


@STATEMENTS.add(1)
def _iterator(scope: Scope) -> list[Statement]:
    """It is advanced in two steps, with a write in between."""
    require(scope.chance(0.5))
    name = scope.fresh("iterator")
    statements = scope.run(f"{name} = iter({numbers(scope) if scope.chance(0.4) else iterable(scope)})")
    statements += scope.define("v", f"next({name}, 0)") if scope.chance(0.5) else []
    return statements + WRITES.apply(scope) + scope.define("v", scope.one_of(f"next({name}, 0)", f"list({name})"))


@STATEMENTS.add(4)
def _output(scope: Scope) -> list[Statement]:
    if scope.offers.get("output") and scope.chance(0.8):
        return [Statement(scope.offered("output").format(number(scope, 0)))]
    value = scope.place("number", "number", "list", "dict", "object") if scope.chance(0.3) else number(scope, 0)
    return [Statement(scope.one_of(f"print({value})", f"print('at', {value}, sep='=')", f'print(f"<{{ {value} }}>")'))]


# Control flow


def body(scope: Scope) -> tuple[Statement, ...]:
    """Of a function from a number `k` to a number."""
    scope.run("k = 2")
    statements = block(scope, 1 + scope.chance(0.3)) if scope.chance(0.7) else ()
    return (*statements, Statement(f"return {number(scope)}"))


@STATEMENTS.add(6)
def _branch(scope: Scope) -> list[Statement]:
    headers = [f"if {condition(scope)}:", *["else:"] * scope.chance(0.4)]
    return [Statement(header, block(_inner(scope))) for header in headers]


@STATEMENTS.add(1)
def _match(scope: Scope) -> list[Statement]:
    subject = scope.place("number", "list", "dict", "object")
    patterns = {
        "number": ("0 | 1", "int()", "float() | 2"),
        "list": ("[]", "[_, _]", "[1, *_]"),
        "dict": ("{'x': _}", "{'y': 2}"),
        "object": (f"{type(subject.value).__name__}(x=1 | 2)".replace("Simple", "types.Simple"), "object(z=_)"),
    }
    cases = scope.rng.choice(patterns[kind_of(subject.value)]), "_"
    return [Statement(f"match {subject}:", tuple(Statement(f"case {c}:", block(_inner(scope), 1)) for c in cases))]


@STATEMENTS.add(2)
def _leave(scope: Scope) -> list[Statement]:
    require(scope.exits)
    return [Statement(f"if {condition(scope)}:", (_exit(scope),))]


def _exit(scope: Scope) -> Statement:
    way = scope.rng.choice(scope.exits)
    return Statement(f"return {number(scope, 0)}" if way == "return" else way)


@STATEMENTS.add(5)
def _loop(scope: Scope) -> list[Statement]:
    require(scope.depth < MAX_DEPTH)
    i, first = scope.fresh("i"), "1"
    limit = "n" if "n" in scope.names else "2"
    match scope.one_of("range", "range", "while", "iterable", "iterable", "list", "dict"):
        case "range":
            header = f"for {i} in range({limit}):"
        case "while":
            header = f"{i} = 0\nwhile {i} < {limit} and ({condition(scope)}):\n    {i} += 1"
        case "iterable":
            header = f"for {i} in {iterable(scope)}:"
        case "list":
            items = scope.place("list", where=lambda place: place.value)
            header, first = f"for _, {i} in zip(range(4), {items}):", f"{items}[0]"
        case _:
            table = scope.place("dict", where=lambda place: place.value)
            values = scope.one_of(f"list({table}.values())", f"{table}.values()")
            header, first = f"for _, {i} in zip(range(4), {values}):", f"[*{table}.values()][0]"
    scope.run(f"{i} = {first}")
    loop = Statement(header, block(_inner(scope, i, exits=(*scope.exits, "break", "continue"))))
    return [loop, *([Statement("else:", block(_inner(scope), 1))] if scope.chance(0.1) else [])]


# Exceptions


def _error(scope: Scope) -> str:
    return f"{scope.one_of('ValueError', 'KeyError', *scope.offers.get('error', ()) * 3)}({number(scope, 0)})"


@STATEMENTS.add(2)
def _may_raise(scope: Scope) -> list[Statement]:
    unused = scope.fresh("v")
    match scope.one_of("raise", "raise", "raise", "assert", "division", "index", "key", "attribute"):
        case "raise":
            return [Statement(f"if {condition(scope)}:", (Statement(f"raise {_error(scope)}"),))]
        case "assert":
            return [Statement(f"assert {condition(scope)}")]
        case "division":
            return [Statement(f"{unused} = 6 // int({number(scope, 0)})")]
        case "index":
            return [Statement(f"{unused} = {scope.place('list')}[{'n' if 'n' in scope.names else 2}]")]
        case "key":
            return [Statement(f"{unused} = {scope.place('dict')}[{key(scope)}]")]
    return [Statement(f"{unused} = {scope.place('object')}.{attribute(scope)}")]


def _risky_block(scope: Scope) -> tuple[Statement, ...]:
    inner = _inner(scope)
    before = block(inner, 1) if scope.chance(0.6) else ()
    risk = _leave(inner) if scope.exits and scope.chance(0.2) else _may_raise(inner)
    return (*before, *risk, *block(inner, 1))


@STATEMENTS.add(4)
def _try(scope: Scope) -> list[Statement]:
    clauses = [Statement("try:", _risky_block(scope))]
    if scope.chance(0.75):
        caught, name = scope.one_of(*CAUGHT, *scope.offers.get("error", ())), scope.fresh("error")
        handler = block(_inner(scope), 1)
        if scope.chance(0.3):
            error = _error(scope)
            ending = scope.one_of("raise", f"raise {error}", f"raise {error} from {name}", f"raise {error} from None")
            handler += (Statement(ending),)
        elif scope.exits and scope.chance(0.2):
            handler += (_exit(scope),)
        clauses.append(Statement(f"except {caught} as {name}:", handler))
        if scope.chance(0.25):
            clauses.append(Statement("else:", block(_inner(scope), 1)))
    if len(clauses) == 1 or scope.chance(0.25):
        clauses.append(Statement("finally:", block(_inner(scope, exits=()), 1)))
    return clauses


@STATEMENTS.add(4)
def _with(scope: Scope) -> list[Statement]:
    if scope.chance(0.15):
        return [Statement(f"with contextlib.suppress({scope.rng.choice(CAUGHT).strip('()')}):", _risky_block(scope))]
    manager, name = f"{scope.offered('manager')}({number(scope, 0)})", scope.fresh("i")
    scope.run(f"{name} = 1")
    inner = scope.nested(name, depth=scope.depth)
    return [Statement(f"with {manager} as {name}:", _risky_block(inner) if scope.chance(0.6) else block(_inner(inner)))]


USES = {
    "number": lambda scope: scope.define("v", protocol(scope, "number")),
    "condition": lambda scope: scope.define("v", f"1 if {protocol(scope, 'condition')} else 2"),
    "generator": lambda scope: scope.define("v", f"sum({iterable(scope)})") if scope.chance(0.3) else _loop(scope),
    "statement": _protocol,
    "method": _call,
    "output": _output,
    "manager": _with,
    "error": _try,
}


def main_block(scope: Scope) -> list[Statement]:
    """A few statements of any sort, and one for most things that the module offers."""
    rules = [use for purpose, use in USES.items() if purpose in scope.offers and scope.chance(0.8)]
    rules += [STATEMENTS.apply] * scope.rng.randint(1, 3)
    scope.rng.shuffle(rules)
    statements = []
    for rule in rules:
        with contextlib.suppress(Rejected):
            statements += rule(scope)
    return statements
