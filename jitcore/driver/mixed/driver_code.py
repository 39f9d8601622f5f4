"""Makes a driver: a function that CPython takes for the user's, with a site before each statement."""

from __future__ import annotations

import ast
import functools
import itertools
import sys
import types
from collections.abc import Container, Iterator, Mapping
from typing import Any

from jitcore.driver.mixed.driver_source import DriverSource
from jitcore.driver.mixed.outline import Outline
from jitcore.runtime.calling import frame_cells, tracebacks
from jitcore.trace.source import rewritten, syntax
from jitcore.trace.source.definitions import Definition, FunctionNode, definition_of
from jitcore.trace.source.folded_sets import with_ordered_loops
from jitcore.trace.source.liveness import assigned_names, scope_walk
from jitcore.utils import locks

# A function that names one of these may look at its own frame, where it would find the driver's variables.
_INTROSPECTION = {"locals", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals", "set_trace"}
_CONCATENATION = """
    _left = NAME
    _right = VALUE
    if _type(_left) is _str is _type(_right):
        NAME = None
    {}
    NAME = _left
    _left = _right = None
"""
_BODY = """
    _next, _scope = 0, lambda: VARIABLES
    BODY
"""
_CONSTRUCTION = """
    _instance = SELF = _new(SELF)
    BODY
    return _instance
"""


def _skip(iterator: Iterator[Any], count: int) -> int:
    """Passes over the items that compiled code has taken, and gives how many remain to be passed over."""
    next(itertools.islice(iterator, count, count), None)
    return 0


def _tidy() -> None:
    if (error := sys.exception()) is not None:
        tracebacks.merge_with_driver(error)


# `chain` never asks the user's iterator for an iterator again, nor for an item after its last.
_HELPERS = {
    ".go_on": frame_cells.GO_ON,
    ".chain": itertools.chain,
    ".skip": _skip,
    ".tidy": _tidy,
    ".first": lambda x, _: x,
}
_HELPERS |= {".type": type, ".str": str, ".new": object.__new__}
_HELPER_CELLS = {name: types.CellType(value) for name, value in _HELPERS.items()}


class DriverCode:
    """The compiled driver and its sites, shared by all the functions that have one code object."""

    def __init__(self, definition: Definition, original: types.CodeType, lends: bool) -> None:
        self.original, self.outline = original, Outline(definition)
        source, at = DriverSource(self.outline), definition.node
        self.sites = source.sites
        loops = [statement for statement in self.outline.statements if statement.is_loop]
        hidden = [name for loop in loops for name in (loop.variable("count"), *loop.sources.values())]
        names = [frame_cells.NEXT, *sorted(self.outline.variables), *original.co_freevars, *hidden]
        variables = syntax.located(ast.Tuple([*map(syntax.load, names)], ast.Load()), at)
        body = syntax.statements(_BODY, at, VARIABLES=variables, BODY=source.body)
        if texts := _texts(self.outline):
            body = syntax.rebuilt(ast.Module(body, []), functools.partial(_growing_in_place, texts)).body
        if lends:
            lending = functools.partial(_lending, {*self.outline.variables, *hidden})
            body = syntax.rebuilt(ast.Module(body, []), lending).body
        self.code = self._compile(body)
        self._constructor_code = self._compile(_constructing(at, body)) if _is_initializer(definition) else None

    def _compile(self, body: list[ast.stmt]) -> types.CodeType:
        definition, cells = self.outline.definition, [*_HELPERS, ".open", ".sites", ".lend"]
        return rewritten.compile_like(definition, self.original, _bare(definition.node.args), body, cells)

    def function(self, original: types.FunctionType, cells: Mapping[str, types.CellType]) -> types.FunctionType:
        """The driver of this function. `cells` hold its sites."""
        return _with_defaults(self.code, original, {**_HELPER_CELLS, **cells})

    def constructor(
        self, original: types.FunctionType, cells: Mapping[str, types.CellType]
    ) -> types.FunctionType | None:
        """For an `__init__`, a driver that takes the class in place of the instance, and returns a new instance.

        It stands for the whole call to the class, since a function around it would show in warnings and tracebacks.
        """
        return self._constructor_code and _with_defaults(self._constructor_code, original, {**_HELPER_CELLS, **cells})

    def twin(self, original: types.FunctionType, jitted: object) -> types.FunctionType | None:
        """If `jitted` wraps `original`, a copy of that function whose recursive calls bypass the dispatcher."""
        if not hasattr(type(jitted), "_jitcore_wraps") or getattr(jitted, "__wrapped__", None) is not original:
            return None
        cells = {".jitted": types.CellType(jitted), ".twin": types.CellType()}
        twin = cells[".twin"].cell_contents = _with_defaults(self._twin_code, original, cells)
        return twin

    @locks.cached_property
    def _twin_code(self) -> types.CodeType:
        definition = self.outline.definition

        def redirect(node: ast.AST) -> Any:
            if isinstance(node, ast.Global | ast.Nonlocal):
                return ast.copy_location(ast.Pass(), node)
            node = node if isinstance(node, ast.FunctionDef | ast.Lambda) else syntax.rebuilt(node, redirect)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == definition.name:
                node.func = syntax.expression("_twin if NAME is _jitted else NAME", node.func, NAME=node.func)
            return node

        body = [redirect(statement.node) for statement in self.outline.body]
        parameters = _bare(definition.node.args)
        return rewritten.compile_like(definition, self.original, parameters, body, [".jitted", ".twin"])


def _with_defaults(
    code: types.CodeType, original: types.FunctionType, cells: Mapping[str, types.CellType]
) -> types.FunctionType:
    made = rewritten.function_like(code, original, cells)
    made.__defaults__, made.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    made.__qualname__ = original.__qualname__
    return made


def driver_code(function: types.FunctionType, *, lends: bool = False) -> DriverCode | None:
    """The code of a function's driver, or None if the function has no source or inspects its own frame.

    One that `lends` passes each variable that Python reads through a `Lender`.
    """
    definition = definition_of(function)
    return None if definition is None else _compiled(definition, function.__code__, lends)


@functools.lru_cache(maxsize=1024)
def _compiled(definition: Definition, code: types.CodeType, lends: bool) -> DriverCode | None:
    if lends and (definition.is_generator or definition.liveness.always & definition.locals):
        return None  # its variables are read after the call, or by code that is not the driver's
    nodes = list(ast.walk(definition.node))
    bare_calls = {x.func.id for x in nodes if isinstance(x, ast.Call) and isinstance(x.func, ast.Name) and not x.args}
    if _INTROSPECTION.intersection(code.co_names) or bare_calls & {"vars", "dir"}:
        return None
    try:
        return DriverCode(with_ordered_loops(definition, code), code, lends)
    except (SyntaxError, RecursionError):  # a driver nests more blocks than its function, and CPython has limits
        return None


def _is_initializer(definition: Definition) -> bool:
    """Whether it is an `__init__` that names its instance, and surely returns None."""
    parameters = definition.node.args
    results = [node.value for node in scope_walk(definition.body) if isinstance(node, ast.Return) and node.value]
    returns_none = all(isinstance(x, ast.Constant) and x.value is None for x in results) and not definition.is_generator
    return definition.name == "__init__" and returns_none and bool(parameters.posonlyargs or parameters.args)


def _constructing(at: FunctionNode, body: list[ast.stmt]) -> list[ast.stmt]:
    def change(node: ast.AST) -> Any:
        if isinstance(node, ast.Return):
            return syntax.statements("return _instance", node)
        is_apart = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr)
        return node if is_apart else syntax.rebuilt(node, change)

    first, *_ = *at.args.posonlyargs, *at.args.args
    return syntax.statements(_CONSTRUCTION, at, SELF=first.arg, BODY=syntax.rebuilt(ast.Module(body, []), change).body)


def _texts(outline: Outline) -> set[str]:
    """The variables that seem to hold strings."""
    found = set()
    for node in (statement.node for statement in outline.statements):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            parts = (
                [node.value, *ast.iter_child_nodes(node.value)] if isinstance(node.value, ast.BinOp) else [node.value]
            )
            if any(isinstance(x, ast.JoinedStr) or isinstance(getattr(x, "value", None), str) for x in parts):
                found |= assigned_names([node])
    return found & outline.variables


def _growing_in_place(texts: Container[str], node: ast.AST) -> Any:
    """CPython extends a string in place only in a fast local. In a cell, a loop of `+=` would take quadratic time."""
    match node:
        case ast.AugAssign(ast.Name(name), ast.Add(), value) if name in texts:
            addition = "_left += _right"
        case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(left), ast.Add(), value)) if (
            name == left and name in texts
        ):
            addition = "_left = _left + _right"
        case ast.FunctionDef() | ast.ClassDef() | ast.expr():
            return node
        case _:
            return syntax.rebuilt(node, functools.partial(_growing_in_place, texts))
    return syntax.statements(_CONCATENATION.format(addition), node, NAME=name, VALUE=value)


def _lending(variables: Container[str], node: ast.AST) -> Any:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        return node
    if isinstance(node, ast.Name) and node.id in variables and isinstance(node.ctx, ast.Load):
        return syntax.expression("_lend(NAME, _scope)", node, NAME=node)
    rebuilt = syntax.rebuilt(node, functools.partial(_lending, variables))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and node.target.id in variables:
        return [*syntax.statements("_lend(NAME, _scope)", node, NAME=node.target.id), rebuilt]
    return rebuilt


def _bare(parameters: ast.arguments) -> ast.arguments:
    """Defaults belong to the function object, and annotations would be evaluated."""
    bare = syntax.rebuilt(parameters, lambda node: syntax.with_fields(node, annotation=None))
    return syntax.with_fields(bare, defaults=[], kw_defaults=[None] * len(parameters.kwonlyargs))
