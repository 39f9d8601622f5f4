"""Rewrites each `match` statement on plain values as the chain of `if` statements that it stands for."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from jitcore.trace.source.liveness import scope_walk


class _NotPlain(Exception):
    """The pattern takes its subject apart."""


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    match pattern:
        case ast.MatchValue():
            return ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchSingleton():
            return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
        case ast.MatchOr():
            return ast.BoolOp(ast.Or(), [_test(option, subject) for option in pattern.patterns])
        case ast.MatchAs():
            test = _test(pattern.pattern, subject) if pattern.pattern else ast.Constant(True)
            if pattern.name is None:
                return test
            capture = ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)
            return ast.BoolOp(ast.And(), [test, ast.Tuple([capture], ast.Load())])  # a tuple of one item is true
    raise _NotPlain


class _Rewriter(ast.NodeTransformer):
    def visit_Match(self, node: ast.Match) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        name = f"subject of line {node.lineno}"
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            try:
                test = _test(case.pattern, ast.Name(name, ast.Load()))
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
