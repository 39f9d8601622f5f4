"""Continuations: the rest of a call that compiled code has given up, as Python functions that CPython can run."""

from __future__ import annotations

import ast
import itertools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jitcore.runtime.calling.frame_cells import Stack
from jitcore.runtime.calling.sites import Absent
from jitcore.trace.source import rewritten, syntax
from jitcore.trace.source.definitions import Definition
from jitcore.utils import cells

FUNCTION = ".function"  # in a continuation, the function that it goes on with
_CALLEE = ".callee"

# A cell of a region's driver is a local variable to the user, so an empty one must raise as an unbound local does.
_OWN_CELL = "NAME if IS_BOUND(lambda: NAME) else UNBOUND"
# A loop is entered in the middle by a first iteration that runs only the rest of its body.
_FOR = """
    FIRST = True
    for _item in CHAIN(PADDING, ISLICE(ITEMS, COUNT, None)):
        if FIRST:
            FIRST = False
            REST
        else:
            BODY
    else:
        ORELSE
"""
_WHILE = """
    FIRST = True
    while AGAIN if FIRST else TEST:
        if FIRST:
            FIRST = False
            REST
        else:
            BODY
    else:
        ORELSE
"""


def _is_bound(reader: types.FunctionType) -> bool:
    return not any(map(cells.is_empty, cells.of(reader).values()))


def path_to(block: Sequence[ast.stmt], statement: ast.stmt) -> list[ast.stmt] | None:
    """The statements that enclose this one, or None if it is in a handler or under a cleanup, which cannot resume."""
    for node in block:
        if node is statement:
            return []
        if not isinstance(node, ast.If | ast.For | ast.While | ast.Try) or getattr(node, "finalbody", None):
            continue
        if (inner := path_to([*node.body, *node.orelse], statement)) is not None:
            return [node, *inner]
    return None


@dataclass(eq=False)
class ResumePoint:
    """Where one frame stands. Its state is a value for each of `variables`, `evaluated` and `loops`, in that order."""

    definition: Definition
    statement: ast.stmt  # it runs from its start. One of `loops` goes on to its next item.
    variables: Sequence[str]
    evaluated: Sequence[ast.expr]  # what must not run again, of that statement and of the loops' headers
    loops: Sequence[ast.For]  # the open ones, whose value is the number of items taken
    call: ast.Call | None  # whose result the next frame will give
    _compiled: dict[tuple[bool, ...], _Continuation] = field(default_factory=dict)

    def continuation(self, function: types.FunctionType, state: Sequence[object], callee: object) -> Callable[[], Any]:
        absent = tuple(value is Absent for value in state)
        if absent not in self._compiled:
            self._compiled[absent] = _Continuation(self, function.__code__, absent)
        return self._compiled[absent].bound(function, state, callee)


def resume(stack: Stack) -> Any:
    """Finishes the call. Each frame's state starts with its function."""
    rest: Any = None
    for point, (function, *state) in reversed(stack):
        rest = point.continuation(function, state, rest)
    return rest()


class _Continuation:
    def __init__(self, point: ResumePoint, original: types.CodeType, absent: Sequence[bool]) -> None:
        definition, self._point = point.definition, point
        self._names = {node: f".value{k}" for k, node in enumerate([*point.evaluated, *point.loops])}
        self._helpers: dict[str, types.CellType] = {}
        self._state = [*point.variables, *self._names.values()]
        # Every variable is a parameter, so that it stays a local one. `super()` looks at the first.
        first = [arg.arg for arg in (definition.node.args.posonlyargs + definition.node.args.args)[:1]]
        variables = definition.locals | {f".{name}" for name in definition.own_cells}
        names = list(dict.fromkeys([*first, *sorted(variables), *self._state, FUNCTION, _CALLEE]))
        unbound = variables - {name for name, x in zip(self._state, absent, strict=True) if not x}
        body = [line for x in sorted(unbound) for line in syntax.statements("del NAME", point.statement, NAME=x)]
        body += self._rest(definition.body, [*(path_to(definition.body, point.statement) or ()), point.statement])
        body = syntax.rebuilt(ast.Module(body, []), self._for_cpython).body
        self._code = rewritten.compile_like(definition, original, syntax.parameters(*names), body, self._helpers)
        self._parameters = names

    def bound(self, function: types.FunctionType, state: Sequence[object], callee: object) -> Callable[[], Any]:
        values = dict(zip(self._state, state, strict=True)) | {FUNCTION: function, _CALLEE: callee}
        made = rewritten.function_like(self._code, function, self._helpers)
        made.__defaults__ = tuple(map(values.get, self._parameters))
        return made

    def _rest(self, block: list[ast.stmt], path: list[ast.stmt]) -> list[ast.stmt]:
        return [*self._entered(path[0], path[1:]), *block[block.index(path[0]) + 1 :]]

    def _entered(self, node: Any, path: list[ast.stmt]) -> list[ast.stmt]:
        """The statement, begun at the end of the path."""
        if path and path[0] in node.orelse:
            return self._rest(node.orelse, path)
        rest = self._rest(node.body, path) if path else []
        if node in self._names or isinstance(node, ast.While):
            return self._loop(node, rest)
        if path:
            return rest if isinstance(node, ast.If) else [syntax.with_fields(node, body=rest)]
        if isinstance(node, ast.AugAssign) and (old := self._names.get(node.target)):
            update = syntax.with_fields(node, target=ast.copy_location(ast.Name(old, ast.Store()), node.target))
            target = syntax.rebuilt(node.target, self._with_values)
            store = syntax.located(ast.Assign([target], syntax.load(old)), node)
            return [syntax.rebuilt(update, self._with_values), store]
        return [syntax.rebuilt(node, self._with_values)]

    def _loop(self, node: ast.For | ast.While, rest: list[ast.stmt]) -> list[ast.stmt]:
        holes: dict[str, Any] = {"FIRST": f".first{node.lineno}.{node.col_offset}", "ORELSE": node.orelse}
        if isinstance(node, ast.While):
            again = syntax.expression("True", node.test) if rest else self._with_values(node.test)
            holes |= {"AGAIN": again, "TEST": node.test, "REST": rest or node.body, "BODY": node.body}
            return syntax.statements(_WHILE, node, **holes)
        helpers = {"CHAIN": itertools.chain, "ISLICE": itertools.islice, "PADDING": (None,)}
        holes |= {hole: syntax.located(syntax.constant(value), node) for hole, value in helpers.items()}
        fetch = syntax.located(ast.Assign([node.target], syntax.load(".item")), node)
        holes |= {"ITEMS": self._with_values(node.iter), "COUNT": self._names[node]}
        return syntax.statements(_FOR, node, **holes, REST=rest, BODY=[fetch, *node.body])

    def _with_values(self, node: Any) -> Any:
        if isinstance(node, ast.stmt):
            return node
        if isinstance(node, ast.Call) and node is self._point.call:
            return syntax.expression("CALLEE()", node, CALLEE=_CALLEE)
        if name := self._names.get(node):
            return syntax.expression("VALUE", node, VALUE=name)
        return syntax.rebuilt(node, self._with_values)

    def _for_cpython(self, node: Any) -> Any:
        """A node of the tracer's own has an attribute `in_python`, and a constant there may be any function."""
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            return node
        node = syntax.located(node.in_python, node) if hasattr(node, "in_python") else node
        if (
            isinstance(node, ast.Name)
            and isinstance(node.ctx, ast.Load)
            and node.id in self._point.definition.own_cells
        ):
            is_bound = self._for_cpython(syntax.located(syntax.constant(_is_bound), node))
            return syntax.expression(_OWN_CELL, node, NAME=node, IS_BOUND=is_bound, UNBOUND=f".{node.id}")
        if isinstance(node, ast.Constant) and callable(node.value):
            self._helpers[name := f".helper{len(self._helpers)}"] = types.CellType(node.value)
            return ast.copy_location(syntax.load(name), node)
        return syntax.rebuilt(node, self._for_cpython)
