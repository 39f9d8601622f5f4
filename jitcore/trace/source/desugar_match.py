"""Rewrites each `match` on plain values, or on a tuple of them, as the chain of `if` statements that it stands for."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from jitcore.trace.source.liveness import scope_walk


class _NotPlain(Exception):
    """The pattern takes its subject apart."""


def _test(pattern: ast.pattern, subject: ast.expr, width: int = 0) -> ast.expr:
    """A subject with a `width` is known to be a tuple of so many items."""
    match pattern:
        case ast.MatchValue():
            return ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchSingleton():
            return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
        case ast.MatchOr():
            return ast.BoolOp(ast.Or(), [_test(option, subject, width) for option in pattern.patterns])
        case ast.MatchAs():
            test = _test(pattern.pattern, subject, width) if pattern.pattern else ast.Constant(True)
            if pattern.name is None:
                return test
            capture = ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)
            return ast.BoolOp(ast.And(), [test, ast.Tuple([capture], ast.Load())])  # a tuple of one item is true
        case ast.MatchSequence(patterns) if patterns and width == len(patterns):
            return _test_items(patterns, subject)
    raise _NotPlain


def _test_items(patterns: Sequence[ast.pattern], subject: ast.expr) -> ast.expr:
    """Python binds no name until all the items have matched."""
    tests, captures = list[ast.expr](), list[ast.expr]()
    for k, pattern in enumerate(patterns):
        is_capture = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
        if not is_capture and any(isinstance(x, ast.MatchAs) and x.name for x in ast.walk(pattern)):
            raise _NotPlain
        (captures if is_capture else tests).append(_test(pattern, ast.Subscript(subject, ast.Constant(k), ast.Load())))
    return ast.BoolOp(ast.And(), [ast.Constant(True), *tests, *captures])


class _Rewriter(ast.NodeTransformer):
    def visit_Match(self, node: ast.Match) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        name = f"subject of line {node.lineno}"
        items = node.subject.elts if isinstance(node.subject, ast.Tuple) else []
        width = 0 if ast.Starred in map(type, items) else len(items)
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            try:
                test = _test(case.pattern, ast.Name(name, ast.Load()), width)
            except _NotPlain:
                return node
            guarded = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [ast.copy_location(ast.If(guarded, case.body, chain), case.pattern)]
        first = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node.subject), node.subject)
        return [ast.fix_missing_locations(statement) for statement in (first, *chain)]


def without_matches(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    module = ast.Module(list(body), [])
    if any(isinstance(node, ast.Match) for node in scope_walk(body)):
        module = _Rewriter().visit(copy.deepcopy(module))
    return module.body
