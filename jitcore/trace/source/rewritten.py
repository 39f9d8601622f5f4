"""Compiles a rewritten body so that CPython takes it for the user's function: the same names, lines and cells."""

from __future__ import annotations
import __future__

import ast
import collections
import types
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jitcore.trace.source import syntax
from jitcore.trace.source.definitions import Definition
from jitcore.utils import cells


def compile_like(
    definition: Definition,
    original: types.CodeType,
    parameters: ast.arguments,
    body: list[ast.stmt],
    hidden: Iterable[str],
) -> types.CodeType:
    """`body` must be free of `global` and `nonlocal`. It may also read the `hidden` variables, which are cells."""
    at, kinds = definition.node, {ast.Global: definition.globals, ast.Nonlocal: definition.nonlocals}
    declarations = [syntax.located(kind(sorted(names)), at) for kind, names in kinds.items() if names]
    (node,) = syntax.statements("def f(): BODY", at, BODY=[*declarations, *body])
    node = syntax.with_fields(node, name=".rewritten", args=syntax.located(parameters, at))
    # A function around it supplies its cells, and a class around that mangles its private names.
    free = syntax.located(syntax.parameters(*original.co_freevars, *hidden), at)
    node = syntax.with_fields(node, name=".cells", args=free, body=[node])
    if definition.class_name:
        (wrapper,) = syntax.statements("class C: BODY", at, BODY=[node])
        node = syntax.with_fields(wrapper, name=definition.class_name)
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # the user saw them when the file was loaded
        code: types.CodeType = compile(ast.Module([node], []), definition.file, "exec", flags, dont_inherit=True)
    while code.co_name != ".rewritten":
        code = next(_nested(code))
    constants = _with_originals(code.co_consts, original)
    return code.replace(co_name=definition.name, co_qualname=original.co_qualname, co_consts=constants)


def function_like(
    code: types.CodeType, original: types.FunctionType, hidden: Mapping[str, types.CellType]
) -> types.FunctionType:
    closure = tuple(map({**hidden, **cells.of(original)}.__getitem__, code.co_freevars))
    return types.FunctionType(code, original.__globals__, original.__name__, None, closure)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, types.CodeType))


def _with_originals(constants: Sequence[object], original: types.CodeType) -> tuple[Any, ...]:
    """The functions that the body defines keep their own code, and so their names and their match with the source."""

    def place(code: types.CodeType) -> Hashable:
        starts = [(line or 0, column or 0) for line, _, column, end in code.co_positions() if column or end]
        return code.co_name, code.co_firstlineno, code.co_freevars, max(starts, default=None)

    originals = collections.defaultdict(list)
    for code in _nested(original):
        originals[place(code)].append(code)
    unique = {key: found[0] for key, found in originals.items() if len(found) == 1}
    return tuple(unique.get(place(x), x) if isinstance(x, types.CodeType) else x for x in constants)
