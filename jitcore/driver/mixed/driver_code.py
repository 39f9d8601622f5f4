"""Compiles a driver so that CPython takes it for the user's function: the same names, lines, globals and cells."""

from __future__ import annotations
import __future__

import ast
import collections
import functools
import itertools
import sys
import types
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from jitcore.driver.mixed import syntax
from jitcore.driver.mixed.driver_source import DriverSource
from jitcore.driver.mixed.outline import Outline
from jitcore.runtime.calling import frame_cells, tracebacks
from jitcore.trace.source.definitions import Definition, definition_of

# A function that names one of these may look at its own frame, where it would find the driver's variables.
_INTROSPECTION = {"locals", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals", "set_trace"}
_BODY = """
    DECLARATIONS
    _next, _scope = 0, lambda: VARIABLES
    try:
        BODY
    except:
        _tidy()
        raise
"""


def _skip(iterator: Iterator[Any], count: int) -> int:
    """Passes over the items that compiled code has taken, and gives how many remain to be passed over."""
    next(itertools.islice(iterator, count, count), None)
    return 0


def _tidy() -> None:
    if (error := sys.exception()) is not None:
        tracebacks.merge_with_driver(error)


# `chain` never asks the user's iterator for an iterator again, nor for an item after its last.
_HELPERS = {".go_on": frame_cells.GO_ON, ".chain": itertools.chain, ".skip": _skip, ".tidy": _tidy}
_HELPER_CELLS = {name: types.CellType(value) for name, value in _HELPERS.items()}


class DriverCode:
    """What all the functions with one code object share."""

    def __init__(self, definition: Definition, original: types.CodeType) -> None:
        self.original, self.outline = original, Outline(definition)
        source = DriverSource(self.outline)
        self.sites = source.sites
        flags = original.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore"):  # the user saw them when the file was loaded
            code = compile(self._module(source.body), definition.file, "exec", flags, dont_inherit=True)
        while code.co_name != ".driver":
            code = next(_nested(code))
        self.scope = next(x for x in _nested(code) if frame_cells.NEXT in x.co_freevars)
        self.code = code.replace(
            co_name=original.co_name,
            co_qualname=original.co_qualname,
            co_consts=_with_originals(code.co_consts, original),
        )

    def _module(self, body: list[ast.stmt]) -> ast.Module:
        """The driver, inside a function that supplies its cells, inside a class that mangles its private names."""
        definition, free = self.outline.definition, self.original.co_freevars
        at, loops = definition.node, [x for x in self.outline.statements if x.is_loop]
        hidden = [name for loop in loops for name in (loop.variable("count"), *loop.sources.values())]
        variables = ast.Tuple(
            [*map(syntax.load, [frame_cells.NEXT, *self.outline.variables, *free, *hidden])], ast.Load()
        )
        kinds = {ast.Global: definition.globals, ast.Nonlocal: self.outline.variables - definition.locals}
        declarations = [syntax.located(kind(sorted(names)), at) for kind, names in kinds.items() if names]
        body = syntax.statements(
            _BODY, at, DECLARATIONS=declarations, VARIABLES=syntax.located(variables, at), BODY=body
        )
        (node,) = syntax.statements("def f(): BODY", at, BODY=body)
        node = syntax.with_fields(node, name=".driver", args=_bare(at.args))
        parameters = syntax.located(syntax.parameters(*free, *_HELPERS, ".open", ".sites"), at)
        node = syntax.with_fields(node, name=".cells", args=parameters, body=[node])
        if definition.class_name:
            (wrapper,) = syntax.statements("class C: BODY", at, BODY=[node])
            node = syntax.with_fields(wrapper, name=definition.class_name)
        return ast.Module([node], [])

    def function(self, original: types.FunctionType, cells: Mapping[str, types.CellType]) -> types.FunctionType:
        """The driver of this function. `cells` hold its sites."""
        found = {
            **_HELPER_CELLS,
            **cells,
            **dict(zip(self.original.co_freevars, original.__closure__ or (), strict=True)),
        }
        closure = tuple(map(found.__getitem__, self.code.co_freevars))
        driver = types.FunctionType(self.code, original.__globals__, original.__name__, original.__defaults__, closure)
        driver.__kwdefaults__, driver.__qualname__ = original.__kwdefaults__, original.__qualname__
        return driver


def driver_code(function: types.FunctionType) -> DriverCode | None:
    """None for a function that has no source, or that could tell its driver from itself."""
    definition = definition_of(function)
    return None if definition is None else _compiled(definition, function.__code__)


@functools.lru_cache(maxsize=1024)
def _compiled(definition: Definition, code: types.CodeType) -> DriverCode | None:
    nodes = list(ast.walk(definition.node))
    bare_calls = {x.func.id for x in nodes if isinstance(x, ast.Call) and isinstance(x.func, ast.Name) and not x.args}
    if _INTROSPECTION.intersection(code.co_names) or bare_calls & {"vars", "dir"}:
        return None
    try:
        return DriverCode(definition, code)
    except (SyntaxError, RecursionError):  # a driver nests more blocks than its function, and CPython has limits
        return None


def _bare(parameters: ast.arguments) -> ast.arguments:
    """Defaults belong to the function object, and annotations would be evaluated."""
    bare = syntax.rebuilt(parameters, lambda node: syntax.with_fields(node, annotation=None))
    return syntax.with_fields(bare, defaults=[], kw_defaults=[None] * len(parameters.kwonlyargs))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, types.CodeType))


def _with_originals(constants: Sequence[Any], original: types.CodeType) -> tuple[Any, ...]:
    """The functions that a driver defines keep their own code, and so their names and their match with the source."""

    def place(code: types.CodeType) -> Hashable:
        starts = [(line or 0, column or 0) for line, _, column, end in code.co_positions() if column or end]
        return code.co_name, code.co_firstlineno, code.co_freevars, max(starts, default=None)

    originals = collections.defaultdict(list)
    for code in _nested(original):
        originals[place(code)].append(code)
    unique = {key: found[0] for key, found in originals.items() if len(found) == 1}
    return tuple(unique.get(place(x), x) if isinstance(x, types.CodeType) else x for x in constants)
