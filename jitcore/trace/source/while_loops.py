"""What the source of a `while` loop says about how it ends."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from jitcore.trace.source.liveness import assigned_names, scope_walk

_EXITS = (ast.Break, ast.Return, ast.Raise)


def exit_tests(node: ast.While) -> list[ast.expr]:
    """The operands of `and`, `or` and `not` in the conditions for leaving, and in what is assigned to their names.

    A condition without which the loop stands still is one of those, as in `while i < n: if done[i]: i += 1`.
    """
    tests = [x for test in (node.test, *(branch.test for branch in _leaving(node.body))) for x in _operands(test)]
    tests += [x for gate in _gates(node.body, _variables(tests)) for x in _operands(gate.test)]
    names = {test.id for test in tests if isinstance(test, ast.Name)}
    return tests + [x for value in _assigned_to(names, node) for x in _operands(value)]


def with_its_reads(test: ast.expr, node: ast.While) -> ast.Tuple:
    """The test, in a tuple with the reads that its variables stand for, as after `state = jobs[i]`."""
    reads = [
        x for x in _assigned_to(_variables([test]), node) if isinstance(x, ast.Name | ast.Attribute | ast.Subscript)
    ]
    return ast.Tuple([test, *reads])


def tallies(node: ast.While) -> list[ast.For]:
    """The loops in the body that work out a variable of an exit test, as by counting the workers that are done."""
    names = _variables(exit_tests(node))

    def is_tally(x: ast.For) -> bool:
        takes_same_items = not (depends_on_assignments(x.iter, node) or "range" in _variables([x.iter]))
        return not names.isdisjoint(assigned_names([x] if takes_same_items else x.body))

    return [x for x in node.body if isinstance(x, ast.For) and is_tally(x)]


def ways_out(node: ast.While) -> Iterator[ast.stmt]:
    """The statements that run only when the loop is about to be left."""
    return (x for branch in _leaving(node.body) if isinstance(branch.body[-1], _EXITS) for x in branch.body)


def depends_on_assignments(test: ast.AST, node: ast.While) -> bool:
    """Whether a variable in it is changed by the loop, other than by reading the same place again."""
    changed = _changed(node.body)
    rest = [x for x in node.body if not (isinstance(x, ast.Assign) and _variables([x.value]).isdisjoint(changed))]
    return not _variables([test]).isdisjoint(_changed(rest))


def reads_changing_item(test: ast.AST, node: ast.While) -> bool:
    reads = (x for x in scope_walk([test]) if isinstance(x, ast.Subscript | ast.Attribute))
    return any(depends_on_assignments(x, node) for x in reads)


def runs_out_of_items(test: ast.AST, node: ast.While) -> bool:
    """Whether an index in it takes the same step in each iteration, or halves or doubles, and so comes to an end."""
    changed, steps = _changed(node.body), set[str]()
    for x in node.body:
        if any(isinstance(inner, ast.Continue) for inner in scope_walk([x])):
            break
        if (
            isinstance(x, ast.AugAssign)
            and isinstance(x.op, ast.Add | ast.Sub)
            and _variables([x.value]).isdisjoint(changed)
        ):
            steps |= {ast.unparse(x.target)} - _changed(other for other in node.body if other is not x)
        elif isinstance(x, ast.Assign) and _halves_or_doubles(x.value):
            steps |= _changed(x.targets)

    def is_stepping(index: ast.expr) -> bool:
        if isinstance(index, ast.BinOp) and isinstance(index.op, ast.Add | ast.Sub):
            return is_stepping(index.left) and _variables([index.right]).isdisjoint(changed)
        return ast.unparse(index) in steps

    return any(isinstance(x, ast.Subscript) and is_stepping(x.slice) for x in scope_walk([test]))


def _halves_or_doubles(x: ast.expr) -> bool:
    """As the position in a binary search or a heap does."""
    match x:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _halves_or_doubles(left) or _halves_or_doubles(right)
        case ast.BinOp(_, ast.FloorDiv() | ast.Mult(), ast.Constant(2)) | ast.BinOp(ast.Constant(2), ast.Mult(), _):
            return True
        case ast.BinOp(_, ast.LShift() | ast.RShift(), ast.Constant(1)):
            return True
    return False


def follows_links(test: ast.AST, node: ast.While) -> bool:
    """Whether it walks a tree: up, as in `while parent[x] != x: x = parent[x]`, or down, by one of several links."""

    def fields(nodes: Iterable[ast.AST]) -> set[str]:
        reads = (x for x in scope_walk(nodes) if isinstance(x, ast.Subscript | ast.Attribute))
        return {x.attr if isinstance(x, ast.Attribute) else ast.unparse(x.value) for x in reads}

    tested, values = fields([test]), list(_assigned_to(_variables([test]), node))
    links = [y for x in values for y in ((x.body, x.orelse) if isinstance(x, ast.IfExp) else (x,))]
    descends = len(links) > 1 and all(isinstance(x, ast.Subscript | ast.Attribute) for x in links)
    return descends or (bool(tested) and tested <= fields(values))


def _variables(nodes: Iterable[ast.AST]) -> set[str]:
    return {ast.unparse(x) for x in scope_walk(nodes) if isinstance(x, ast.Name | ast.Attribute)}


def _changed(body: Iterable[ast.AST]) -> set[str]:
    """The variables that are assigned, or whose methods are called."""
    found = set()
    for x in scope_walk(body):
        if isinstance(x, ast.Name | ast.Attribute) and not isinstance(x.ctx, ast.Load):
            found.add(ast.unparse(x))
        elif isinstance(x, ast.Call) and isinstance(x.func, ast.Attribute):
            found.add(ast.unparse(x.func.value))
    return found


def _assigned_to(variables: set[str], node: ast.While) -> Iterator[ast.expr]:
    for x in scope_walk(node.body):
        if isinstance(x, ast.Assign) and not variables.isdisjoint(_changed(x.targets)):
            yield x.value


def _gates(body: Sequence[ast.stmt], variables: set[str]) -> list[ast.If]:
    """The branches that change some of the variables, if some way through the body leaves them as they were."""

    def may_idle(block: Sequence[ast.stmt]) -> bool:
        for x in block:
            if isinstance(x, ast.If):
                if any(isinstance(y, ast.Continue) for y in x.body) and may_idle(x.body):
                    return True
                if not (may_idle(x.body) or may_idle(x.orelse)):
                    return False
            elif isinstance(x, _EXITS) or not (isinstance(x, ast.For) or variables.isdisjoint(_changed([x]))):
                return False
        return True

    def is_gate(x: ast.If) -> bool:
        skips = any(isinstance(y, ast.Continue) for y in x.body)
        return skips or not variables.isdisjoint(_changed([*x.body, *x.orelse]))

    def puts_back(x: ast.If) -> bool:
        """As in `job = queue.pop()`, and then `if not done[job]: queue.append(job)`."""
        taken = _changed(y for y in body if isinstance(y, ast.Assign) and not variables.isdisjoint(_changed([y.value])))
        calls = (y.value for y in (*x.body, *x.orelse) if isinstance(y, ast.Expr) and isinstance(y.value, ast.Call))
        return any(
            not variables.isdisjoint(_changed([y])) and not taken.isdisjoint(map(ast.unparse, y.args)) for y in calls
        )

    branches = [x for x in scope_walk(body) if isinstance(x, ast.If)]
    return list(filter(is_gate if may_idle(body) else puts_back, branches))


def _leaving(body: Iterable[ast.AST], jumps: tuple[type[ast.stmt], ...] = _EXITS) -> Iterator[ast.If]:
    for x in body:
        if isinstance(x, ast.If) and any(isinstance(inner, jumps) for inner in scope_walk([x])):
            yield x
        if isinstance(x, ast.For | ast.While):
            yield from _leaving(x.body, (ast.Return, ast.Raise))
        elif isinstance(x, ast.If | ast.With | ast.Try | ast.ExceptHandler):
            yield from _leaving(ast.iter_child_nodes(x), jumps)


def _operands(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.BoolOp):
        for value in test.values:
            yield from _operands(value)
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _operands(test.operand)
    else:
        yield test
