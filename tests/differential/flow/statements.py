"""Assignments, effects, obstacles, and every way that control can pass between them."""

from dataclasses import replace

from tests.differential.flow.expressions import FLOATS, INTS, Scope, condition, integer, iterable, real
from tests.differential.program import Statement
from tests.differential.rules import Rules, require

CAUGHT = ("Exception", "Exception", "LookupError", "ArithmeticError", "(Failure, NameError)", "Failure")
SIMPLE, COMPOUND = Rules(), Rules()


def block(scope: Scope, most: int = 2) -> tuple[Statement, ...]:
    statements = []
    for _ in range(scope.rng.randint(most // 2 or 1, most)):
        if scope.chance(0.1 * scope.room):
            statements += COMPOUND.apply(scope)
        else:
            statements.append(Statement(SIMPLE.apply(scope)))
    return tuple(statements)


# Simple statements


@SIMPLE.add(14)
def _assign_integer(scope: Scope) -> str:
    return f"{scope.rng.choice(INTS)} {scope.one_of('=', '+=', '+=', '-=')} {integer(scope, 2)}"


@SIMPLE.add(5)
def _assign_real(scope: Scope) -> str:
    return f"{scope.rng.choice(FLOATS)} {scope.one_of('=', '+=')} {real(scope, 2)}"


@SIMPLE.add(2)
def _assign_several(scope: Scope) -> str:
    a, b = integer(scope), integer(scope)
    return scope.one_of(f"i, j = {a}, {b}", f"k = total = {a}", f"items[0], k = {a}, {b}", f"j, *own = {a}, {b}, 1")


@SIMPLE.add(4)
def _loose_variable(scope: Scope) -> str:
    """`w` may hold anything, or nothing."""
    value = scope.one_of(integer(scope), integer(scope), real(scope), "None", "'text'", "y", "own", "(i, y)")
    return scope.one_of(*[f"w = {value}"] * 3, "box.kept = w", "box.kept = w", "del w", "w = i; del w")


@SIMPLE.add(6)
def _array(scope: Scope) -> str:
    target, value = scope.one_of("x", "y"), real(scope)
    return scope.one_of(
        *[f"{target}[{integer(scope, 0)} % 3] {scope.one_of('=', '+=')} {value}"] * 3,
        f"{target} += {value}",
        f"y = {target} * 0.5 + {value}",
        f"y = {scope.one_of('x', 'x[1:]', 'y[::-1]', 'y.copy()', 'np.where(x > u, x, v)')}",
        f"counts[{integer(scope, 0)} % 3] += 1",
    )


@SIMPLE.add(10)
def _effect(scope: Scope) -> str:
    effects = ("log.append({})", "log.append({})", "total += {}", "box.count += {}", "items[0] = {}", "print({})")
    rare = ("items.append({})", "table[i % 3] = {}", "own.append({})", "own = [{}]", "own = items; own[-1] = {}")
    return scope.one_of(*effects * 2, *rare).format(integer(scope))


@SIMPLE.add(2)
def _obstacle(scope: Scope) -> str:
    a = integer(scope)
    return scope.one_of(f"meddle({a})", f"k = opaque({a})", "y = opaque(y * 2 + 1)", "class Local: z = k")


@SIMPLE.add(5)
def _leave(scope: Scope) -> str:
    require(scope.exits)
    return f"if {condition(scope)}: {_exit(scope)}"


def _exit(scope: Scope) -> str:
    way = scope.one_of(*scope.exits, scope.exits[-1])
    return f"return {integer(scope)}" if way == "return" else way


def _error(scope: Scope) -> str:
    return f"{scope.one_of('Failure', 'Failure', 'KeyError')}({integer(scope, 0)})"


@SIMPLE.add(1)
def _raise(scope: Scope) -> str:
    return scope.one_of(f"if {condition(scope)}: raise {_error(scope)}", f"assert {condition(scope)}, k")


@SIMPLE.add(14)
def _yield(scope: Scope) -> str:
    require(scope.yields)
    return scope.one_of(
        *[f"yield {integer(scope)}"] * 3, f"w = yield {integer(scope)}", f"yield from {iterable(scope)}"
    )


# Compound statements


@COMPOUND.add(6)
def _branch(scope: Scope) -> list[Statement]:
    headers = [f"if {condition(scope)}:", *[f"elif {condition(scope)}:"] * scope.chance(0.15)]
    return [Statement(header, block(scope.nested())) for header in headers + ["else:"] * scope.chance(0.4)]


@COMPOUND.add(1)
def _match(scope: Scope) -> list[Statement]:
    patterns = scope.one_of("0", "0 | 2"), scope.one_of("_", "j", "1")
    cases = tuple(Statement(f"case {pattern}:", block(scope.nested(), 1)) for pattern in patterns)
    return [Statement(f"match {integer(scope)} % 3:", cases)]


def _loop(scope: Scope, header: str) -> list[Statement]:
    loop = Statement(header, block(scope.nested(exits=(*scope.exits, "break", "continue", "break")), 3))
    return [loop, *[Statement("else:", block(scope.nested(), 1))] * scope.chance(0.25)]


@COMPOUND.add(9)
def _for(scope: Scope) -> list[Statement]:
    a, b = scope.rng.sample(INTS, 2)
    headers = [f"{a} in {iterable(scope)}"] * 8 + [
        f"{a}, {b} in enumerate({iterable(scope)})",
        f"{a}, {b} in zip(range(4), {scope.one_of('items', 'own', 'log', iterable(scope))})",
        scope.one_of(f"{a}, u in enumerate(x)", "v in y", "w in range(n)", "box.count in range(n)"),
        f"{a} in range({11 if scope.room > 2 else 2})",  # long enough for the driver to give up on its sites
    ]
    return _loop(scope, f"for {scope.rng.choice(headers)}:")


@COMPOUND.add(3)
def _while(scope: Scope) -> list[Statement]:
    count = scope.fresh("trips")
    header = scope.one_of(
        f"while {count} < n:\n    {count} += 1",
        f"while {count} < 3 and ({condition(scope)}):\n    {count} += 1",
        f"while ({count} := {count} + 1) < n:",
        f"while True:\n    {count} += 1\n    if {count} > n: break",
    )
    return _loop(scope, f"{count} = 0\n{header}")


def _risky_block(scope: Scope) -> tuple[Statement, ...]:
    inner = scope.nested()
    risk = scope.one_of(_raise(inner), _raise(inner), f"k += 6 // ({integer(inner, 0)} % 2)", "j = items[n]")
    return (*block(inner, 1), *[Statement(risk)] * scope.chance(0.8), *(block(inner, 1) if scope.chance(0.6) else ()))


def _handler(scope: Scope) -> Statement:
    body, error = block(scope.nested(), 1), _error(scope)
    endings = ["raise", f"raise {error}", f"raise {error} from None", *[_exit(scope)] * 2]
    if is_named := scope.chance(0.5):
        endings += [f"raise {error} from error", "box.kept = error", "w = error"]
    body += (Statement(scope.rng.choice(endings)),) * scope.chance(0.4)
    return Statement(f"except {scope.rng.choice(CAUGHT)}{' as error' * is_named}:", body)


@COMPOUND.add(5)
def _try(scope: Scope) -> list[Statement]:
    clauses = [Statement("try:", _risky_block(scope)), *(_handler(scope) for _ in range(scope.one_of(0, 1, 1, 1, 2)))]
    if len(clauses) > 1 and scope.chance(0.3):
        clauses.append(Statement("else:", block(scope.nested(), 1)))
    if len(clauses) == 1 or scope.chance(0.3):
        clauses.append(Statement("finally:", block(scope.nested(yields=False), 1)))
    return clauses


@COMPOUND.add(2)
def _with(scope: Scope) -> list[Statement]:
    managers = (f"Manager({integer(scope, 0)}) as j", f"managed({integer(scope, 0)}) as k", "np.errstate(all='ignore')")
    chosen = scope.rng.sample([*managers, "contextlib.suppress(Failure, LookupError)"], 1 + scope.chance(0.2))
    return [Statement(f"with {', '.join(chosen)}:", _risky_block(scope))]


@COMPOUND.add(2)
def _closure(scope: Scope) -> list[Statement]:
    """It sees later assignments to its variables, and may make some."""
    name, inner = scope.fresh("local"), scope.nested(room=1, exits=("return",), yields=False)
    if scope.chance(0.4):
        definition = Statement(f"{name} = lambda e: e + {integer(replace(inner, may_assign=False))}")
    else:
        body = (*block(inner), Statement(f"return e + {integer(inner)}"))
        declarations = Statement("global total\nnonlocal i, j, k, u, v, w, x, y, own")
        definition = Statement(f"def {name}(e):", (declarations, *body))
    scope.names.append(name + "({})")
    return [definition, *block(scope, 1), Statement(f"k += {name}({integer(scope, 0)})")]


@COMPOUND.add(1)
def _iterator(scope: Scope) -> list[Statement]:
    """It is advanced in steps, with other statements in between."""
    name, source = scope.fresh("iterator"), iterable(scope)
    start = Statement(f"{name} = " + scope.one_of(f"iter({source})", f"(e + k for e in {source})"))
    steps = _loop(scope, f"for i in {name}:") if scope.chance(0.5) else block(scope.nested(), 1)
    return [start, *steps, Statement(f"j += next({name}, 5)"), Statement(f"log.extend({name})")]
