"""`lambdify`: SymPy prints expressions as a NumPy function, which is then compiled like any other."""

from __future__ import annotations

import ast
import functools
import importlib.util
import linecache
import math
import unicodedata
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter, SciPyPrinter

from jitcore import errors
from jitcore.api import Jitted, jit
from jitcore.trace.numpy.entries import from_entries

_ASSEMBLE = "_from_entries"  # its name in the generated code


def lambdify(symbols: Any, expressions: Any) -> Jitted[..., Any]:
    """Compile SymPy expressions into one function, in which common subexpressions are computed once.

    Arguments and results are as for `sympy.lambdify`, except that the entries of a matrix are broadcast against
    each other, so it may mix constants and arrays.

    Args:
        symbols: a symbol, or a sequence of them. A nested sequence unpacks the argument in its place.
        expressions: an expression or a matrix, or nested lists and tuples of them.
    """
    # Qualified names keep a symbol such as `gamma` or `e` from hiding a function or a constant.
    namespace = {"numpy": np, "math": math, "functools": functools, "abs": np.abs, _ASSEMBLE: from_entries}
    if has_scipy := importlib.util.find_spec("scipy") is not None:
        namespace["scipy"] = importlib.import_module("scipy")
    printer = (_SciPyPrinter if has_scipy else _NumPyPrinter)({"fully_qualified_modules": True, "inline": True})
    function: Callable[..., Any] = sympy.lambdify(
        symbols, expressions, [namespace], printer, cse=_shared_terms, docstring_limit=100
    )
    lines = linecache.getlines(function.__code__.co_filename)
    _require_bound("".join(lines), printer.symbols)
    _keep_source(function, lines)
    return jit(function)


def _require_bound(source: str, symbols: set[str]) -> None:
    """SymPy would leave such a symbol in the result, which compiled code cannot hold."""
    nodes = list(ast.walk(ast.parse(source)))
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if missing := {unicodedata.normalize("NFKC", name) for name in symbols} - bound:  # as Python's parser does
        raise ValueError(f"the expressions use {', '.join(sorted(missing))}, which must be among the symbols")


def _shared_terms(expressions: Any) -> Any:
    """SymPy's own names for them, `x0` and so on, may be those of arguments that the expressions do not use."""
    return sympy.cse(expressions, sympy.numbered_symbols("_shared"), list=False)


def _keep_source(function: Callable[..., Any], lines: list[str]) -> None:
    """Give the source a name that stays unique when the function is sent to another process."""
    file = f"<lambdify-{uuid.uuid4().hex}>"
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    function.__code__ = function.__code__.replace(co_filename=file)
    weakref.finalize(function, linecache.cache.pop, file, None)


class _NumPyPrinter(NumPyPrinter):  # type: ignore[misc]
    """Prints forms that broadcast and fuse, and names what has no form that can be compiled."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.symbols: set[str] = set()  # those that have been printed

    def _print_Symbol(self, symbol: Any) -> str:
        self.symbols.add(name := str(super()._print_Symbol(symbol)))
        return name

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
        return f"{_ASSEMBLE}({tuple(map(int, matrix.shape))}, {self._print_seq(matrix.flat())})"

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
