"""Writes a region as a function for the tracer: the statements from a site on, with an exit in place of some."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Container, Iterable

from jitcore.driver.mixed.driver_source import Kind, Site
from jitcore.driver.mixed.outline import Outline, Statement, replayed_call
from jitcore.trace.interpreter import regions
from jitcore.trace.source import syntax
from jitcore.trace.source.definitions import Definition
from jitcore.trace.source.liveness import Names, assigned_names


class RegionSource:
    """`interpreted` are statements to leave to the driver, and `unbound` the variables that have no value yet.

    One that `is_frequent` is entered many times in a call.
    """

    def __init__(
        self, outline: Outline, site: Site, interpreted: Container[Statement], unbound: Names, is_frequent: bool
    ) -> None:
        self.outline, self.site, self.start = outline, site, site.statement
        self._interpreted, self._unbound, self._shared = interpreted, unbound, outline.shared(site.statement)
        self._is_unmetered = is_frequent and site.kind is Kind.STATEMENT
        self._assigned: set[str] = set()  # on some path to the statement being written
        self._rebound: set[str] = set()  # on every path to it
        self._loop_state: list[str] = []  # of the loops around it
        self.covered: list[Statement] = []  # what it runs of its own block
        self.exits: set[Statement] = set()
        has_side_exits = site.kind is Kind.HEAD and self._is_left(self.start.blocks[0])
        self.counts = has_side_exits or (site.kind is Kind.HEAD and is_frequent)  # the iterations of its first loop
        self.is_empty = site.kind is not Kind.OPERAND and self._leaves_at(self.start)

    def region(self) -> regions.Region:
        original, at = self.outline.definition, self.start.node
        if self.site.node is not None:
            body: list[ast.stmt] = [ast.copy_location(ast.Return(self.site.node), self.site.node)]
        else:
            self.covered = list(itertools.takewhile(lambda x: not self._leaves_at(x), self.start.onward))
            body, last = self._block(self.start.onward), self.start.siblings[-1]
            if self.covered[-1] is last:
                body.append(self._exit(last.last + 1, self.outline.live_after(last), last))
        mentioned = {node.id for top in body for node in ast.walk(top) if isinstance(node, ast.Name)}
        # `super()` looks at the first parameter. The other parameters make reading an unbound variable Python's error.
        first = [
            arg.arg for arg in (original.node.args.posonlyargs + original.node.args.args)[:1] if "super" in mentioned
        ]
        names = syntax.parameters(*dict.fromkeys([*first, *sorted(self._unbound & mentioned - self._shared)]))
        kinds = {ast.Global: original.globals, ast.Nonlocal: self._shared & self.outline.variables}
        declarations = [syntax.located(kind(sorted(names)), at) for kind, names in kinds.items()]
        (node,) = syntax.statements("def f(): BODY", at, BODY=declarations + body)
        assert isinstance(node, ast.FunctionDef)
        node = syntax.with_fields(node, name=original.name, args=names)
        return regions.Region(Definition(node, original.file, original.class_name, self._shared & original.locals))

    def _leaves_at(self, statement: Statement) -> bool:
        """Whether the region must end before the statement. A driver can resume only inside branches and loops."""
        if statement in self._interpreted or any(map(_needs_the_frame, statement.own_nodes)):
            return True
        if not statement.blocks:
            jumps = any(isinstance(node, ast.Break | ast.Continue) for node in statement.own_nodes)
            return jumps and all(loop.number < self.start.number for loop in statement.loops())
        if isinstance(statement.node, ast.If):
            return False
        if not statement.is_loop:
            return self._is_left(itertools.chain(*statement.blocks))
        body, orelse = statement.blocks
        if self._is_unmetered and self._is_left(body):
            return True  # its side exits may be frequent, which only its own site can tell
        every_time = itertools.takewhile(lambda x: not any(isinstance(y.node, ast.Continue) for y in x.walk()), body)
        return any(map(self._leaves_at, every_time)) or self._is_left(orelse)

    def _is_left(self, block: Iterable[Statement]) -> bool:
        return any(self._leaves_at(x) or self._is_left(itertools.chain(*x.blocks)) for x in block)

    def _block(self, block: list[Statement]) -> list[ast.stmt]:
        written: list[ast.stmt] = []
        for statement in block:
            if self._leaves_at(statement):
                self.exits.update(statement.walk())
                return [*written, self._exit(statement.number, self.outline.live_before(statement), statement)]
            written += self._statement(statement)
        return written

    def _inner_block(self, block: list[Statement]) -> list[ast.stmt]:
        before = set(self._rebound)
        written, self._rebound = self._block(block), before
        return written

    def _statement(self, statement: Statement) -> list[ast.stmt]:
        node = statement.node
        if isinstance(node, ast.If):
            self._assigned |= assigned_names([node.test])
            body, orelse = map(self._inner_block, statement.blocks)
            return [syntax.with_fields(node, body=body, orelse=orelse)]
        self._assigned |= assigned_names([node])
        if isinstance(node, ast.Assign | ast.Delete):
            self._rebound |= assigned_names(node.targets)
        return self._loop(statement, node) if isinstance(node, ast.For | ast.While) else [node]

    def _loop(self, statement: Statement, node: ast.For | ast.While) -> list[ast.stmt]:
        """Rewrite a loop. If it may be left midway, it saves its iterables and counts the items taken."""
        is_entered = statement is self.start and self.site.kind is Kind.HEAD
        may_leave, count = self._is_left(statement.blocks[0]), statement.variable("count")
        state = {} if is_entered else {name: source for source, name in statement.sources.items()}
        state |= {} if is_entered else {count: ast.Constant(0)}
        if may_leave or (is_entered and self.counts):
            outer = self._loop_state
            self._loop_state = [*outer, *dict.fromkeys([*state, count])]
            step = syntax.assignment(count, regions.counted(syntax.load(count)), node)
            node = syntax.with_fields(node, body=[step, *self._inner_block(statement.blocks[0])])
            if isinstance(node, ast.For):  # after a surprise before it, nothing has checked that it can be replayed
                at_head = self._exit(statement.head, self.outline.live_at_head(statement), statement)
                node = syntax.with_fields(node, in_python=at_head.in_python)
            self._loop_state = self._loop_state if is_entered else outer  # the site weighs the count against the exits
        elif not is_entered:
            return [node]
        if isinstance(node, ast.For):
            items = self._replayed(statement, node.iter)
            if is_entered:
                items = regions.remaining(items, syntax.load(count), ast.Constant(may_leave))
            node = syntax.with_fields(node, iter=syntax.located(items, node.iter))
        return [*(syntax.assignment(name, value, node) for name, value in state.items()), node]

    def _replayed(
        self, loop: Statement, node: ast.expr, within: Names = frozenset(), iterated: bool = True
    ) -> ast.expr:
        """The header, made from the kept sources."""
        if name := loop.sources.get(node):
            source: ast.expr = syntax.load(name)
            return regions.sequence(source, ast.Constant("reversed" in within)) if iterated else source
        called = replayed_call(node)
        assert isinstance(node, ast.Call) and called
        iterables = {"range": 0, "zip": len(node.args)}.get(called, 1)
        args = [self._replayed(loop, arg, within | {called}, k < iterables) for k, arg in enumerate(node.args)]
        keywords = [
            ast.keyword(x.arg, self._replayed(loop, x.value, within, x.arg == "iterable")) for x in node.keywords
        ]
        return ast.Call(regions.replayable(node.func), args, keywords)

    def _exit(self, target: int, live: Names, at: Statement) -> regions.Exit:
        private = self._assigned & live & self.outline.variables - self._shared
        node = regions.Exit(ast.Tuple([*map(syntax.load, [*sorted(private), *self._loop_state])], ast.Load()))
        node.target = target
        node.dropped = sorted(self._rebound & self.outline.variables - live - self._shared - self._unbound)
        return syntax.located(node, at.node)


def _needs_the_frame(node: ast.AST) -> bool:
    """Whether only CPython's frame can run the node: a `yield` suspends it, and a bare `raise` reads it."""
    return isinstance(node, ast.Yield | ast.YieldFrom) or (isinstance(node, ast.Raise) and node.exc is None)
