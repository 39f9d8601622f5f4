"""A function's statements, numbered so that a driver and its regions can tell each other where to go on."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jitcore.ir.location import Origin
from jitcore.trace.interpreter.checkpoints import REPLAYABLE
from jitcore.trace.source.definitions import Definition
from jitcore.trace.source.liveness import NONE, Liveness, Names, assigned_names, scope_walk

LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Statement:
    """The numbers from `number` to `last` are its own and those of the statements inside it.

    A loop has a second number, its `head`, for the point before each iteration.
    """

    node: ast.stmt
    number: int
    parent: Statement | None
    siblings: list[Statement]
    blocks: list[list[Statement]] = field(default_factory=list)
    last: int = 0

    @property
    def head(self) -> int:
        return self.number + 1

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, LOOPS)

    @property
    def onward(self) -> list[Statement]:
        """This statement and those after it in its block."""
        return self.siblings[self.siblings.index(self) :]

    def walk(self) -> Iterator[Statement]:
        yield self
        for inner in itertools.chain(*self.blocks):
            yield from inner.walk()

    def ancestors(self) -> Iterator[Statement]:
        if self.parent is not None:
            yield self.parent
            yield from self.parent.ancestors()

    def loops(self) -> list[Statement]:
        """The loops whose bodies contain this statement, innermost first."""
        return [x for x in self.ancestors() if x.is_loop and self.number <= x.blocks[0][-1].last]

    def holds(self, other: Statement) -> bool:
        return self.number <= other.number <= self.last

    @functools.cached_property
    def own_nodes(self) -> list[ast.AST]:
        """The statement's syntax nodes, without those of the statements nested in it."""
        inner = {node for statement in itertools.chain(*self.blocks) for node in scope_walk([statement.node])}
        return [node for node in scope_walk([self.node]) if node not in inner]

    @functools.cached_property
    def names(self) -> Names:
        return frozenset(node.id for node in ast.walk(self.node) if isinstance(node, ast.Name))

    @functools.cached_property
    def repeats(self) -> bool:
        return any(isinstance(node, LOOPS + COMPREHENSIONS) for node in scope_walk([self.node]))

    # A loop's hidden variables. No name of the user's starts with a dot.

    def variable(self, role: str) -> str:
        return f".{role}{self.number}"

    @functools.cached_property
    def sources(self) -> dict[ast.expr, str]:
        """What a `for` loop's header passes to `range`, `zip` and their like, with the variable that keeps each."""
        found = _sources(self.node.iter) if isinstance(self.node, ast.For) else []
        return {node: f"{self.variable('source')}.{k}" for k, node in enumerate(found)}


def replayed_call(node: ast.expr) -> str | None:
    """The built-in function that this part of a loop's header seems to call. A region checks that it does."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return None
    is_spread = any(isinstance(x, ast.Starred) for x in node.args) or not all(x.arg for x in node.keywords)
    return node.func.id if not is_spread and any(node.func.id == known.__name__ for known in REPLAYABLE) else None


def _sources(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Call) or not (name := replayed_call(node)):
        return [node]
    positional = node.args if name == "range" else [source for arg in node.args for source in _sources(arg)]
    return [*positional, *(keyword.value for keyword in node.keywords)]


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    match node:
        case ast.If() | ast.For() | ast.While():
            return [node.body, node.orelse]
        case ast.With():
            return [node.body]
        case ast.Try():
            return [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
    return []


def covers(node: ast.stmt | ast.expr, origin: Origin) -> bool:
    column, last_line, end_column = origin.span or (0, origin.line, 0)
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) <= (origin.line, column) and (last_line, end_column) <= end


class Outline:
    def __init__(self, definition: Definition) -> None:
        self.definition, self._numbers = definition, itertools.count(1)
        body = definition.node.body if isinstance(definition.node, ast.FunctionDef) else definition.body
        self.body = self._block(body, None)
        self.statements = [statement for top in self.body for statement in top.walk()]
        self.liveness = Liveness(body)
        self.variables = (definition.locals | assigned_names(body)) - definition.globals
        self.variables = {name for name in self.variables if name.isidentifier()}
        self._looked_up = self._looked_up_by_name(body)

    def _block(self, body: Sequence[ast.stmt], parent: Statement | None) -> list[Statement]:
        block: list[Statement] = []
        for node in body:
            block.append(statement := Statement(node, next(self._numbers), parent, block))
            statement.last = next(self._numbers) if statement.is_loop else statement.number
            statement.blocks = [self._block(inner, statement) for inner in blocks_of(node)]
            statement.last = max([statement.last, *(inner[-1].last for inner in statement.blocks if inner)])
        return block

    def _looked_up_by_name(self, body: Sequence[ast.stmt]) -> Names:
        """A callee may find variables in the frame, as `DataFrame.query` and formulas do. These are the likely ones."""
        nodes = [node for top in body for node in ast.walk(top)]
        documentation = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [x.value for x in nodes if isinstance(x, ast.Constant) and x not in documentation]
        words = {word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)}
        read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        plain = [x.node for x in self.statements if isinstance(x.node, ast.Assign) and not x.loops()]
        assigned = {target.id for node in plain for target in node.targets if isinstance(target, ast.Name)}
        return frozenset(assigned & words | assigned - read)

    def live_before(self, statement: Statement) -> Names:
        return self.liveness.before[statement.node] | self._looked_up

    def live_at_head(self, loop: Statement) -> Names:
        return self.liveness.at_head[loop.node] | self._looked_up

    def live_after(self, statement: Statement) -> Names:
        return self.liveness.after[statement.node] | self._looked_up

    def shared(self, statement: Statement) -> Names:
        """The variables that closures may read at any time, or handlers after an error at this statement."""
        handled = (self.liveness.on_error.get(outer.node, NONE) for outer in statement.ancestors())
        return self.liveness.always.union(*handled) | self.variables - self.definition.locals

    def statement_at(self, origin: Origin) -> Statement | None:
        """The innermost statement that contains the origin."""
        return next((x for x in reversed(self.statements) if covers(x.node, origin)), None)

    def origin_of(self, statement: Statement) -> Origin:
        return Origin("", self.definition.file, statement.node.lineno, self.definition.name)
