"""Compound statements: loops, branches and helper functions."""

import contextlib
import re

import numpy as np

from tests.differential.arrays.conversions import real, storable
from tests.differential.arrays.expressions import array, shifted_views
from tests.differential.arrays.program import EARLY_RETURN
from tests.differential.arrays.scalars import combine, condition, scalar
from tests.differential.arrays.scope import Scope
from tests.differential.arrays.statements import ELEMENTWISE, SIMPLE, assign, consume, define, run, writeable
from tests.differential.program import Statement
from tests.differential.rules import Rejected, Rules, require

MAX_DEPTH = 3
MAX_TRIPS = 1500
RANGES = ("range({})", "range({})", "range({})", "range(1, {})", "range({} - 1)", "range(0, {}, 2)")
BACKWARD_RANGES = ("range({} - 1, -1, -1)", "reversed(range({}))")

COMPOUND = Rules()  # allowed at any depth
TOP_LEVEL = Rules()


def block(scope: Scope, rules: Rules) -> tuple[Statement, ...]:
    """A few statements from `rules`, mixed with further blocks and ways out."""
    exits = ("break", "continue") * bool(scope.counters) + (EARLY_RETURN,) * scope.may_return
    statements = []
    for _ in range(scope.rng.randint(1, 3)):
        with contextlib.suppress(Rejected):
            if exits and scope.chance(0.12):
                statements.append(Statement(f"if {condition(scope)}:", (Statement(scope.rng.choice(exits)),)))
            nest = scope.depth < MAX_DEPTH and scope.chance(0.25)
            statements += COMPOUND.apply(scope, rules) if nest else rules.apply(scope)
    require(statements)
    for name in _unread_variables(statements):
        with contextlib.suppress(Rejected):
            statements += consume(scope, scope.expr(name))
    return tuple(statements)


def _unread_variables(statements: list[Statement]) -> list[str]:
    words = re.findall(r"\w+", "\n".join(map(str, statements)))
    return [name for statement in statements for name in statement.defines if words.count(name) == 1]


def _loop_scope(scope: Scope, counter: str, iterable: str) -> Scope:
    """The scope of a loop body, at the largest count, in the calls that enter the loop."""
    counts = scope.evaluate(f"list({iterable})")
    trips = scope.trips * max(map(len, counts))
    require(0 < trips <= MAX_TRIPS)
    namespaces = [
        namespace | {counter: max(values)} for namespace, values in zip(scope.namespaces, counts, strict=True) if values
    ]
    names, counters = [*scope.names, counter], (*scope.counters, counter)
    return scope.nested(namespaces=namespaces, names=names, counters=counters, trips=trips)


def _range_over_axis(scope: Scope) -> str:
    x = scope.variable(lambda v: v.ndim)
    return scope.rng.choice(RANGES + BACKWARD_RANGES).format(f"{x}.shape[{scope.rng.randrange(x.ndim)}]")


@COMPOUND.add(5)
def _scalar_loop(scope: Scope, rules: Rules) -> list[Statement]:
    i, iterable = scope.fresh("i"), _range_over_axis(scope)
    if scope.counters and scope.chance(0.3):
        iterable = f"range({scope.counters[-1]})"
    loop = [Statement(f"for {i} in {iterable}:", block(_loop_scope(scope, i, iterable), ELEMENTWISE))]
    if scope.chance(0.08):
        loop.append(Statement("else:", block(scope.nested(), rules)))
    return loop


@COMPOUND.add(1)
def _loop_over_items(scope: Scope, rules: Rules) -> list[Statement]:
    x, i, item = scope.variable(lambda v: v.ndim), scope.fresh("i"), scope.fresh("item")
    inner = _loop_scope(scope, i, f"range(len({x}))")
    inner.execute(f"{item} = {x}[{i}]")
    inner.names.append(item)
    return [Statement(f"for {i}, {item} in enumerate({x}):", block(inner, SIMPLE if x.ndim > 1 else ELEMENTWISE))]


@COMPOUND.add(2)
def _time_steps(scope: Scope, rules: Rules) -> list[Statement]:
    i, iterable = scope.fresh("i"), scope.one_of("range(n)", "range(3)", "range(k)", "range(n, k)", "range(20)")
    return [Statement(f"for {i} in {iterable}:", block(_loop_scope(scope, i, iterable), rules))]


@COMPOUND.add(2)
def _while(scope: Scope, rules: Rules) -> list[Statement]:
    i, limit = scope.fresh("i"), scope.one_of("n", "4", "k")
    test = f"{i} < {limit}" + (f" and {condition(scope)}" if scope.chance(0.6) else "")
    inner = _loop_scope(scope, i, f"range(1, {limit} + 1)")
    # The count is part of the header, so that neither `continue` nor shrinking can make the loop endless.
    return [Statement(f"{i} = 0\nwhile {test}:\n    {i} += 1", block(inner, scope.one_of(rules, ELEMENTWISE)))]


@COMPOUND.add(3)
def _branch(scope: Scope, rules: Rules) -> list[Statement]:
    headers = [f"if {condition(scope)}:"]
    if scope.chance(0.2):
        headers.append(f"elif {condition(scope)}:")
    if scope.chance(0.5):
        headers.append("else:")
    return [Statement(header, block(scope.nested(), rules)) for header in headers]


@TOP_LEVEL.add(32)
def _simple(scope: Scope) -> list[Statement]:
    return SIMPLE.apply(scope)


@TOP_LEVEL.add(11)
def _compound(scope: Scope) -> list[Statement]:
    return COMPOUND.apply(scope, SIMPLE)


@TOP_LEVEL.add(2)
def _accumulation(scope: Scope) -> list[Statement]:
    """A sum whose type depends on whether anything was added, and which is therefore only returned."""
    total, i, iterable = scope.fresh("total"), scope.fresh("i"), _range_over_axis(scope)
    inner = _loop_scope(scope, i, iterable)
    step = Statement(f"{total} += {real(inner, scalar(inner, 2))}")
    if scope.chance(0.4):
        step = Statement(f"if {condition(inner)}:", (step,))
    start = Statement(f"{total} = {scope.one_of('0', '0.0')}", defines=(total,))
    return [start, Statement(f"for {i} in {iterable}:", (step,))]


@TOP_LEVEL.add(2)
def _double_buffering(scope: Scope) -> list[Statement]:
    old = writeable(scope)
    buffer = define(scope, scope.expr(scope.one_of(f"{old}.copy()", f"np.zeros_like({old})")))
    new = scope.expr(buffer.defines[0])
    target, left, right = shifted_views(scope, [new, old, old])
    body = (*assign(scope, target, combine(scope, left, right)), *run(scope, f"{old}, {new} = {new}, {old}"))
    return [buffer, Statement(f"for _ in range({scope.one_of('n', 'n + 1', '3')}):", body)]


@TOP_LEVEL.add(2)
def _helper(scope: Scope) -> list[Statement]:
    name = scope.fresh("helper")
    chosen = (scope.variable(lambda v: v.ndim).text, scope.variable(lambda v: True).text, "n", "k", "s")
    parameters = list(dict.fromkeys(chosen))
    inner = scope.nested(names=list(parameters), may_return=False)
    body = block(inner, SIMPLE) if scope.chance(0.6) else ()
    result = array(inner, 2) if scope.chance(0.7) else scalar(inner, 2)
    call = f"{name}({', '.join(parameters)})"
    helper = Statement(f"def {call}:", (*body, Statement(f"return {result}")))
    scope.execute(str(helper))
    return [helper, define(scope, call)]


@TOP_LEVEL.add(1)
def _out_of_range(scope: Scope) -> list[Statement]:
    """Accesses that run off the end in some calls, after writes that must remain."""
    x = writeable(scope)
    value = storable(scope, scalar(scope, 1), x.dtype)
    if scope.chance(0.3):
        indices = scope.variable(lambda v: v.ndim == 1 and np.can_cast(v.dtype, np.intp) and v.kind != "b")
        return [Statement(f"{x}[{indices}] = {value}", may_raise=True)]
    i = scope.fresh("i")
    position = scope.one_of(f"{i} + n // 4", f"{i} - k", f"-{i} - n // 2", f"{i} * (1 + n // 4)")
    return [Statement(f"for {i} in range(len({x})):", (Statement(f"{x}[{position}] = {value}"),), may_raise=True)]
