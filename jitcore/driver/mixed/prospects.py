"""Guesses from the source, without tracing it, whether a statement holds enough work to be worth a trace."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Iterator

import numpy as np

from jitcore.driver.mixed import scopes
from jitcore.trace.core.libraries import belongs_to_numpy, is_scipy_function
from jitcore.trace.source.liveness import scope_walk

_LONG = 8  # iterations. A shorter loop is likely one over axes or arguments.
_METADATA = ("dtype", "flags", "ndim", "shape", "size", "strides")
_CONVERSIONS = ("asanyarray", "asarray", "atleast_1d", "atleast_2d", "result_type", "isscalar", "issubdtype")
_TESTS_OF_OBJECTS = (ast.Is, ast.IsNot, ast.In, ast.NotIn)


def computes_with_large_arrays(node: ast.AST, scope: types.FunctionType) -> bool:
    """Whether a large array is an operand. Passing one to a helper does not count: that gets a driver."""
    names = {name for inner in scope_walk([node]) for x in _operands(inner, scope) for name in _variables(x)}
    return scopes.holds_large_array(scopes.values(scope, names))


def is_long_numeric_loop(node: ast.stmt, scope: types.FunctionType) -> bool:
    is_long = isinstance(node, ast.While) or (isinstance(node, ast.For) and scopes.length_of(scope, node.iter) >= _LONG)
    return is_long and any(isinstance(x, ast.BinOp | ast.AugAssign) for x in ast.walk(node))


def _operands(node: ast.AST, scope: types.FunctionType) -> Iterator[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            yield from (left, right)
        case ast.Compare(left, [operator, *_], others) if not isinstance(operator, _TESTS_OF_OBJECTS):
            yield from (left, *others)
        case ast.Call(function, args) if _is_array_function(function, scope):
            yield from args
        case ast.Call(ast.Attribute(ast.Name() as owner)):
            yield from [owner] if np.ndarray in map(type, scopes.values(scope, [owner.id])) else []


def _variables(node: ast.expr) -> Iterator[str]:
    """The variables whose elements the expression may evaluate to, directly or through a conversion."""
    match node:
        case ast.Name(name):
            yield name
        case ast.Attribute(value, name) if name not in _METADATA:
            yield from _variables(value)
        case ast.Subscript(value):
            yield from _variables(value)
        case ast.Call(function, [first, *_]) if not (isinstance(function, ast.Name) and function.id in vars(builtins)):
            yield from _variables(first)


def _is_array_function(node: ast.expr, scope: types.FunctionType) -> bool:
    if (node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)) in _CONVERSIONS:
        return False
    function, module = _named(node, scope), _named(node.value, scope) if isinstance(node, ast.Attribute) else None
    is_namespace = type(module) is types.ModuleType and "__array_api_version__" in vars(module)
    return is_namespace or belongs_to_numpy(function) or is_scipy_function(function)


def _named(node: ast.expr, scope: types.FunctionType) -> object:
    """What a variable, a global or a member of a module holds, or None."""
    if isinstance(node, ast.Name):
        return next(iter(scopes.values(scope, [node.id])), scope.__globals__.get(node.id))
    if isinstance(node, ast.Attribute) and type(module := _named(node.value, scope)) is types.ModuleType:
        return vars(module).get(node.attr)
    return None
