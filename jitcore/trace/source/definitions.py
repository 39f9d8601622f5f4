"""Finds a function's syntax tree, and makes sure that it is the code that was loaded."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import importlib.util
import inspect
import itertools
import linecache
import sys
import tokenize
import types
import warnings
import weakref
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from jitcore.trace.source.desugar_match import without_matches
from jitcore.trace.source.excerpt import excerpt
from jitcore.trace.source.liveness import Liveness, assigned_names, scope_walk
from jitcore.trace.source.notebooks import cells_under_magics

FunctionNode = ast.FunctionDef | ast.Lambda

_VARIABLE_FIELDS: dict[type, str] = {ast.Name: "id", ast.arg: "arg"}
_VARIABLE_FIELDS |= dict.fromkeys([ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar], "name")


class Definition:
    """A function's syntax, and what can be told about its variables from that alone.

    A region declares as `nonlocal` some `own_cells`, which are local variables to the user.
    """

    def __init__(self, node: FunctionNode, file: str, class_name: str = "", own_cells: Set[str] = frozenset()) -> None:
        self.file, self.class_name, self.own_cells = file, class_name.lstrip("_"), own_cells
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        self.node = node = self._with_private_variables(node)
        self.body: list[ast.stmt] = (
            without_matches(node.body)
            if isinstance(node, ast.FunctionDef)
            else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        nodes = list(scope_walk(self.body))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        self.nonlocals = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        parameters = {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
        self.locals = (parameters | assigned_names(self.body)) - self.globals - self.nonlocals
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes)
        self.liveness = Liveness(self.body)
        self._assigned: dict[ast.stmt, list[str]] = {}
        self._nested: dict[FunctionNode, Definition] = {}

    def nested(self, node: FunctionNode) -> Definition:
        if node not in self._nested:
            self._nested[node] = Definition(node, self.file, self.class_name)
        return self._nested[node]

    def assigned_in(self, node: ast.stmt) -> list[str]:
        if node not in self._assigned:
            self._assigned[node] = sorted(assigned_names([node]))
        return self._assigned[node]

    def mangle(self, name: str) -> str:
        private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name}{name}" if private else name

    def _with_private_variables(self, node: FunctionNode) -> FunctionNode:
        """The tree with private variables mangled, as inside a class. It is shared, so a copy is changed."""
        if not self.class_name or not any(self.mangle(x.id) != x.id for x in ast.walk(node) if isinstance(x, ast.Name)):
            return node
        copied = copy.deepcopy(node)
        for inner in ast.walk(copied):
            if isinstance(inner, ast.Global | ast.Nonlocal):
                inner.names = list(map(self.mangle, inner.names))
            elif isinstance(inner, ast.alias) and self.mangle(bound := inner.asname or inner.name) != bound:
                inner.asname = self.mangle(bound)
            elif (field := _VARIABLE_FIELDS.get(type(inner))) and inner is not copied and getattr(inner, field):
                setattr(inner, field, self.mangle(getattr(inner, field)))
        return copied


# By file too, since equal code objects may come from different ones.
_FOUND: weakref.WeakKeyDictionary[types.CodeType, dict[str, Definition | None]] = weakref.WeakKeyDictionary()


def definition_of(function: types.FunctionType) -> Definition | None:
    """The function's source, or None if it has none or its file has changed since it was loaded."""
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return None
    found = _FOUND.setdefault(code, {})
    found[code.co_filename] = found.get(code.co_filename) or _search(code, function.__globals__)
    return found[code.co_filename]


def _search(code: types.CodeType, namespace: dict[str, Any]) -> Definition | None:
    texts = ((code.co_filename, text) for text in _texts(code, namespace) if text)
    files = itertools.chain(texts, cells_under_magics(code, namespace))
    matches = (_match(code, file, part) for file, text in files for part in (excerpt(text, code.co_firstlineno), text))
    return next(filter(None, matches), None)


def _texts(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[str | None]:
    """Where the source may be. Each is only a candidate, since `_match` checks it against the loaded code."""
    file = code.co_filename
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if file.startswith("<frozen "):  # `os` and others are built into the interpreter, and installed as files too
        file = str(namespace.get("__file__"))
    with suppress(SyntaxError, UnicodeError):  # the zip importer takes every source for UTF-8
        yield "".join(linecache.getlines(file, namespace))
    if interactive := getattr(linecache, "_getlines_from_code", None):  # where the REPL keeps it, since Python 3.13
        yield "".join(interactive(code))
    # The line cache may hold an older copy, and it splits a zipped module's lines at more than line ends.
    with suppress(OSError, SyntaxError, ValueError), tokenize.open(file) as stream:
        yield stream.read()
    with suppress(AttributeError, ImportError, OSError, SyntaxError, ValueError):
        yield (
            importlib.util.decode_source(namespace["__loader__"].get_data(file)) if "__loader__" in namespace else None
        )


@functools.lru_cache(maxsize=1024)
def _match(code: types.CodeType, file: str, text: str) -> Definition | None:
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        tree, compiled = _parse(text, file, flags)
        statements = [s for s in tree.body if _first_line(s) <= code.co_firstlineno <= (s.end_lineno or 0)]
        # A notebook compiles each statement of a cell on its own, and that can change the bytecode.
        if not _contains(compiled, code) and not _contains(_compile(ast.Module(statements, []), file, flags), code):
            return None
    except (SyntaxError, ValueError, RecursionError):
        return None
    spans = [p for p in code.co_positions() if None not in p and (p[2], p[3]) != (0, 0)]
    found = [
        (node, class_name)
        for node, class_name in _functions(statements, code.co_firstlineno, "")
        if getattr(node, "name", "<lambda>") == code.co_name
        and (isinstance(node, ast.FunctionDef) or all(_covers(node.body, span) for span in spans))
    ]
    if len(found) > 1 and not spans:  # Python 3.12.3, for one, gives no columns for `lambda: 0`
        found = [(node, name) for node, name in found if isinstance(node, ast.Lambda) and _compiles_to(node, code)]
    # Of lambdas inside each other, the innermost that fits.
    return Definition(found[-1][0], file, found[-1][1]) if found else None


@functools.lru_cache(maxsize=32)
def _parse(text: str, file: str, flags: int) -> tuple[ast.Module, types.CodeType]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text, file)
    return tree, _compile(text, file, flags)


def _compile(source: str | ast.Module, file: str, flags: int) -> types.CodeType:
    with warnings.catch_warnings(action="ignore"):  # the user saw them when the file was loaded
        code: types.CodeType = compile(source, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _contains(outer: types.CodeType, code: types.CodeType) -> bool:
    inner = (constant for constant in outer.co_consts if isinstance(constant, types.CodeType))
    return any(_same_code(candidate, code) or _contains(candidate, code) for candidate in inner)


def _same_code(compiled: types.CodeType, loaded: types.CodeType) -> bool:
    if (compiled.co_name, compiled.co_firstlineno) != (loaded.co_name, loaded.co_firstlineno):
        return False
    if compiled == loaded:
        return True
    # pytest rewrites `assert`, so there the loaded code has all that the source has, and more.
    ours, theirs = _vocabulary(compiled), _vocabulary(loaded)
    return "@pytest_ar" in theirs and ours <= theirs


def _compiles_to(node: ast.Lambda, code: types.CodeType) -> bool:
    """Alone, a lambda has the code that it had in its file, unless it reads variables of an enclosing function."""
    module = _compile(ast.Module([ast.copy_location(ast.Expr(node), node)], []), code.co_filename, 0)
    *_, alone = (constant for constant in module.co_consts if isinstance(constant, types.CodeType))  # after defaults
    flags = alone.co_flags | code.co_flags & inspect.CO_NESTED
    return alone.replace(co_flags=flags, co_linetable=code.co_linetable) == code


def _vocabulary(code: types.CodeType) -> set[str]:
    words = {*code.co_names, *code.co_varnames}
    for constant in code.co_consts:
        words |= _vocabulary(constant) if isinstance(constant, types.CodeType) else {repr(constant)}
    return words


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _covers(node: ast.expr, span: tuple[int | None, ...]) -> bool:
    line, last_line, column, end_column = (number or 0 for number in span)
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return start <= (line, column) and (last_line, end_column) <= end


def _functions(nodes: Iterable[ast.AST], line: int, class_name: str) -> Iterator[tuple[FunctionNode, str]]:
    """The functions that start on the line, each with the name of the class around it."""
    for node in nodes:
        if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or line):
            continue
        if isinstance(node, FunctionNode) and _first_line(node) == line:
            yield node, class_name
        inside = node.name if isinstance(node, ast.ClassDef) else class_name
        yield from _functions(ast.iter_child_nodes(node), line, inside)
