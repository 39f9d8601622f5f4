"""`lambdify`: SymPy prints expressions as a NumPy function, which is then compiled like any other."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.util
import inspect
import linecache
import math
import types
import unicodedata
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter, SciPyPrinter

from jitcore import errors
from jitcore.api.jitted import Jitted, jit
from jitcore.trace.numpy.creation.from_entries import from_entries, together
from jitcore.utils.locks import IMPORTING

_SYMBOL, _GLOBAL = "_symbol_", "_global_"


def lambdify(symbols: Any, expressions: Any) -> Jitted[..., Any]:
    """Compile SymPy expressions into one function, in which common subexpressions are computed once.

    Arguments and results are as for `sympy.lambdify`, except that the entries of a matrix are broadcast against
    each other, so it may mix constants and arrays.

    Args:
        symbols: a symbol, or a sequence of them. A nested sequence unpacks the argument in its place.
        expressions: an expression or a matrix, or nested lists and tuples of them.
    """
    # Qualified names keep a symbol such as `gamma` or `e` from hiding a function or a constant.
    namespace = {"numpy": np, "math": math, "functools": functools, "abs": np.abs}
    namespace |= {"_from_entries": from_entries, "_together": together}
    if has_scipy := importlib.util.find_spec("scipy") is not None:
        with IMPORTING:
            namespace["scipy"] = importlib.import_module("scipy")
    printer = (_SciPyPrinter if has_scipy else _NumPyPrinter)({"fully_qualified_modules": True, "inline": True})
    printer.globals = vars(builtins) | {"builtins": builtins} | namespace
    function: Callable[..., Any] = sympy.lambdify(
        symbols, expressions, [namespace], printer, cse=_shared_terms, docstring_limit=100
    )
    source = inspect.getsource(function)
    _require_bound(source, printer.symbols)
    if hidden := _bound_names(source) & printer.globals.keys():
        source = _with_aliases(source, hidden)
        function.__globals__.update({_GLOBAL + name: printer.globals[name] for name in hidden})
    if isinstance(expressions, list | tuple):
        body, _, result = source.rpartition("\n    return ")
        source = f"{body}\n    return _together({result.strip()})\n"
    _set_source(function, source)
    return jit(function)


def _require_bound(source: str, symbols: set[str]) -> None:
    """SymPy would leave such a symbol in the result, which compiled code cannot hold."""
    if missing := {unicodedata.normalize("NFKC", name) for name in symbols} - _bound_names(source):  # as Python does
        raise ValueError(f"the expressions use {', '.join(sorted(missing))}, which must be among the symbols")


def _bound_names(source: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(source)))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {name.removeprefix(_SYMBOL) for name in names} | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _with_aliases(source: str, hidden: set[str]) -> str:
    """Symbols keep their names, so that they can be passed by keyword. The globals that they hide get others."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            is_global = node.id in hidden and isinstance(node.ctx, ast.Load)
            node.id = _GLOBAL + node.id if is_global else node.id.removeprefix(_SYMBOL)
    return ast.unparse(tree) + "\n"


def _shared_terms(expressions: Any) -> Any:
    """A term that uses the index of a sum must stay inside it."""
    sums = [x for entry in sympy.flatten([expressions]) if hasattr(entry, "atoms") for x in entry.atoms(sympy.Sum)]
    names = sympy.numbered_symbols("_shared")  # SymPy's `x0` may be an argument that the expressions do not use
    return sympy.cse(expressions, names, ignore={index for x in sums for index in x.variables}, list=False)


def _set_source(function: Callable[..., Any], source: str) -> None:
    """The source gets a name that stays unique when the function is sent to another process."""
    file = f"<lambdify-{uuid.uuid4().hex}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    constants = compile(source, file, "exec", dont_inherit=True).co_consts
    (function.__code__,) = (constant for constant in constants if isinstance(constant, types.CodeType))
    weakref.finalize(function, linecache.cache.pop, file, None)


class _NumPyPrinter(NumPyPrinter):  # type: ignore[misc]
    """Prints forms that broadcast and fuse, and names what has no form that can be compiled."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.symbols: set[str] = set()  # those that have been printed
        self.globals: dict[str, Any] = {}  # a symbol with one of their names is printed with a mark

    def _print_Symbol(self, symbol: Any) -> str:
        self.symbols.add(name := str(super()._print_Symbol(symbol)))
        return _SYMBOL + name if name in self.globals else name

    def _print_MatrixSymbol(self, symbol: Any) -> str:
        return self._print_Symbol(sympy.Symbol(symbol.name))

    def _print_Indexed(self, item: Any) -> str:
        return f"{self._print(item.base.label)}[{', '.join(map(self._print, item.indices))}]"

    def _print_not_supported(self, expression: Any) -> NoReturn:
        fix = "rewrite or evaluate it first, or give it a NumPy version with sympy's implemented_function"
        what = f"cannot compile the SymPy function {type(expression).__name__}, in {expression}"
        raise errors.CompileError(errors.describe(what, None, fix))

    _print_Integral = _print_Derivative = _print_Limit = _print_Product = _print_not_supported

    def _print_Function(self, expression: Any) -> str:
        if hasattr(expression, "_imp_"):
            return f"{type(expression).__name__}({', '.join(map(self._print, expression.args))})"
        return str(super()._print_Function(expression))

    def _print_MatrixBase(self, matrix: Any) -> str:
        if 0 in matrix.shape:
            return str(super()._print_MatrixBase(matrix))
        return f"_from_entries({tuple(map(int, matrix.shape))}, {self._print_seq(matrix.flat())})"

    def _chain(self, ufunc: np.ufunc, operands: Sequence[Any]) -> str:
        name = self._module_format(f"numpy.{ufunc.__name__}")
        return str(functools.reduce(lambda left, right: f"{name}({left}, {right})", map(self._print, operands)))

    def _print_conjugate(self, expression: Any) -> str:
        return f"numpy.conjugate({self._print(expression.args[0])})"

    def _print_And(self, expression: Any) -> str:
        return self._chain(np.logical_and, expression.args)

    def _print_Or(self, expression: Any) -> str:
        return self._chain(np.logical_or, expression.args)

    def _print_Max(self, expression: Any) -> str:
        return self._chain(np.maximum, expression.args)

    def _print_Min(self, expression: Any) -> str:
        return self._chain(np.minimum, expression.args)


class _SciPyPrinter(_NumPyPrinter, SciPyPrinter):  # type: ignore[misc]
    """Adds the special functions."""
