"""Which local variables may still be read, at each statement. A join need not carry the others."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

Names = frozenset[str]
NONE: Names = frozenset()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_BINDERS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)

# Every region of a function is analysed afresh, and regions share most of their statements.
_for_each_node = functools.lru_cache(maxsize=4096)


def scope_walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope: not those inside nested functions, nor the targets of comprehensions."""
    return itertools.chain.from_iterable(map(_scope_nodes, reversed(list(nodes))))


@_for_each_node
def _scope_nodes(root: ast.AST) -> list[ast.AST]:
    found, pending = list[ast.AST](), [root]
    while pending:
        found.append(node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            pending += _children(node)
    return found


def _children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, but quicker, and without the `Load` or `Store` of each name."""
    found = []
    for field in node._fields:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif field != "ctx" and isinstance(value, ast.AST):
            found.append(value)
    return found


def assigned_names(nodes: Iterable[ast.AST]) -> set[str]:
    return set[str]().union(*map(_assigned_by, nodes))


@_for_each_node
def _assigned_by(root: ast.AST) -> Names:
    names = set()
    for node in _scope_nodes(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, _BINDERS) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.add(node.rest)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def _read(*nodes: ast.AST) -> Names:
    return NONE.union(*map(_read_by, nodes))


@_for_each_node
def _read_by(root: ast.AST) -> Names:
    found, nodes = set(), [root]
    for node in nodes:
        nodes += _children(node)
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            found.update(node.names)
    return frozenset(found)


def _bound(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return NONE.union(*map(_bound, target.elts))
    return frozenset([target.id]) if isinstance(target, ast.Name) else NONE


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}  # of a loop: before the next item or test
        self.on_error: dict[ast.stmt, Names] = {}  # of a `try` or `with`: what is read if its body fails
        self._exposed: dict[ast.stmt, Names] = {}
        self._block(body, NONE, NONE, NONE)
        # What a nested function or a stored generator names may be read at any later time.
        nodes = list(scope_walk(body))
        consumed = {arg for n in nodes if isinstance(n, ast.Call) and _is_consumer(n.func) for arg in n.args}
        lazy = [n for n in nodes if isinstance(n, _SCOPES) or (isinstance(n, ast.GeneratorExp) and n not in consumed)]
        self.always = _read(*lazy)

    def _block(self, body: Sequence[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for node in reversed(body):
            self.after[node] = live
            live = self.before[node] = self._statement(node, live, on_break, on_continue)
        return live

    def _statement(self, node: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        match node:
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return _read(node)
            case ast.Assign():
                return live.difference(*map(_bound, node.targets)) | _read(node)
            case ast.AnnAssign() if node.value is not None:
                return (live - _bound(node.target)) | _read(node)
            case ast.FunctionDef():
                return (live - {node.name}) | _read(node)
            case ast.If():
                arms = (self._block(arm, live, on_break, on_continue) for arm in (node.body, node.orelse))
                return _read(node.test).union(*arms)
            case ast.With():
                bound = NONE.union(*(_bound(item.optional_vars) for item in node.items if item.optional_vars))
                entered = self._block(node.body, live, on_break, on_continue)
                if not all(map(_is_errstate, node.items)):  # any other manager may swallow an error
                    self.on_error[node] = live
                    entered |= live
                return (entered - bound) | _read(*node.items)
            case ast.Try():
                return self._try(node, live, on_break, on_continue)
            case ast.For() | ast.While():
                bound = _bound(node.target) if isinstance(node, ast.For) else NONE
                each_time = _read(node.target if isinstance(node, ast.For) else node.test)
                if node not in self._exposed:
                    self._exposed[node] = self._block(node.body, NONE, NONE, NONE) - bound
                finished = self._block(node.orelse, live, on_break, on_continue)
                head = self.at_head[node] = self._exposed[node] | each_time | finished | live
                self._block(node.body, head, live, head)
                return head | _read(node.iter) if isinstance(node, ast.For) else head
            case ast.Match() | ast.TryStar():
                return live | on_break | on_continue | _read(node)
        return live | _read(node)

    def _try(self, node: ast.Try, live: Names, on_break: Names, on_continue: Names) -> Names:
        final = _read(*node.finalbody)
        entered = self._block(node.finalbody, live | on_break | on_continue, on_break, on_continue)
        if any(isinstance(inner, ast.Break | ast.Continue) for inner in scope_walk(node.finalbody)):
            final = entered  # even after an error, the loop may go on
        exits = live | final, on_break | final, on_continue | final
        self.on_error[node] = final.union(
            *(self._block(handler.body, *exits) - {handler.name} for handler in node.handlers),
            *(_read(handler.type) for handler in node.handlers if handler.type),
        )
        return self._block(node.body, self._block(node.orelse, *exits), *exits[1:]) | self.on_error[node]


def _is_errstate(item: ast.withitem) -> bool:
    function = item.context_expr.func if isinstance(item.context_expr, ast.Call) else None
    return getattr(function, "attr", getattr(function, "id", None)) == "errstate"


def _is_consumer(function: ast.expr) -> bool:
    return isinstance(function, ast.Name) and function.id in ("sum", "min", "max", "any", "all", "list", "tuple")
