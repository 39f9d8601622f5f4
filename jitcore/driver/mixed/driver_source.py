"""Rewrites a function's statements as those of its driver.

The driver runs every statement itself, unless a region has. A region leaves the number of the statement to go on
from in the hidden variable `.next`, and each statement runs only if that is not beyond it. So the driver can go on
from any statement inside branches and loops, in the one frame that the user's function would have had.
"""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass
from typing import Any

from jitcore.driver.mixed.outline import COMPREHENSIONS, Outline, Statement, replayed_call
from jitcore.trace.source import syntax

_OWN_SCOPE = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OPERATIONS = (ast.BinOp, ast.Call, ast.Compare)
_NOT_OPERANDS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Lambda)
_IDLE = (ast.Pass, ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.While)  # a `while` is entered at its head

_ENTER = """
    if _open[SITE] and (_result := _sites[SITE](_scope)) is not _go_on:
        return _result
"""
_TIDIED = """
    try:
        BODY
    except:
        _tidy()
        raise
"""
_NAMED_CALLEE = "_sites[SITE](CALLEE, _scope) if _open[SITE] else CALLEE"
_COMPUTED_CALLEE = "(_sites[SITE] if _open[SITE] else _first)(CALLEE, _scope)"  # slower, but with one copy of it
_LOOP = """
    try:
        START
        NATIVE, MORE = _open[HEAD_SITE], True
        while MORE:
            if _next > HEAD:
                pass
            elif NATIVE:
                if (_result := _sites[HEAD_SITE](_scope)) is not _go_on:
                    return _result
                if _next > LAST:
                    break
                if _next <= HEAD:
                    NATIVE = False
                    continue
            else:
                STEP
            BODY
            _next = 0
        else:
            ORELSE
    finally:
        RELEASE
"""
_FOR_START = """
    if _next >= HEAD:
        ITERATOR = _chain(REPLAYED)
    else:
        ITERATOR, COUNT = _chain(HEADER), 0
"""
_FOR_STEP = """
    if COUNT:
        COUNT = _skip(ITERATOR, COUNT)
    if _open[WATCH] and _sites[WATCH](_scope):
        FETCH
    else:
        PLAIN
        break
"""
_WHILE_STEP = """
    if _open[WATCH] and _sites[WATCH](_scope):
        if not TEST:
            EXHAUSTED
    else:
        PLAIN
        break
"""


class Kind(enum.Enum):
    STATEMENT = "enters a region that starts at a statement"
    HEAD = "enters a region that runs the rest of a loop"
    OPERAND = "enters a region that computes one expression"
    CALL = "swaps a callee for its own driver"
    WATCH = "says whether a loop's iterations still need their sites"


@dataclass(frozen=True)
class Site:
    kind: Kind
    statement: Statement
    node: ast.expr | None = None
    in_comprehension: bool = False


class DriverSource:
    def __init__(self, outline: Outline) -> None:
        self.sites: list[Site] = []
        self.body = syntax.statements(_TIDIED, outline.definition.node, BODY=self._block(outline.body))

    def _site(self, *fields: Any) -> int:
        self.sites.append(Site(*fields))
        return len(self.sites) - 1

    def _block(self, block: list[Statement]) -> list[ast.stmt]:
        return [node for statement in block for node in self._guarded(statement)]

    def _guarded(self, statement: Statement) -> list[ast.stmt]:
        node = statement.node
        is_idle = isinstance(node, _IDLE) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        site = None if is_idle else self._site(Kind.STATEMENT, statement)
        run = syntax.statements("if _next <= LAST: RUN", node, LAST=statement.last, RUN=self._statement(statement))
        if site is None:
            return run
        enter = syntax.statements(_ENTER, node, SITE=site)
        return syntax.statements("if _next <= NUMBER: ENTER", node, NUMBER=statement.number, ENTER=enter) + run

    def _statement(self, statement: Statement) -> list[ast.stmt]:
        node = statement.node
        if isinstance(node, ast.For | ast.While):
            return self._loop(statement, node)
        if isinstance(node, ast.If):
            holes = {"TEST": self._expression(statement, node.test), "NUMBER": statement.number}
            end = statement.blocks[0][-1].last
            test = syntax.expression("TEST if _next <= NUMBER else _next <= END", node.test, END=end, **holes)
            body, orelse = map(self._block, statement.blocks)
            return [syntax.with_fields(node, test=test, body=body, orelse=orelse)]
        inner = {x.node: x for block in statement.blocks for x in block}

        def change(child: ast.AST) -> Any:
            if child in inner:
                return self._guarded(inner[child])
            if isinstance(child, ast.expr):
                return self._expression(statement, child)
            return syntax.rebuilt(child, change)

        if isinstance(node, (*_OWN_SCOPE, ast.Match, ast.TryStar, ast.Continue, ast.Global, ast.Nonlocal)):
            return _plain([node], restarts=True)
        rewritten = syntax.rebuilt(node, change)
        # An error gets its proper traceback before any of the user's code can see it.
        if isinstance(rewritten, ast.Try | ast.With):
            rewritten.body = syntax.statements(_TIDIED, node, BODY=rewritten.body)
        if isinstance(rewritten, ast.Try) and rewritten.finalbody:
            first, last = (syntax.statements(line, node) for line in ("_tidy()", "_next = 0"))
            rewritten.finalbody = first + rewritten.finalbody + last  # a `continue` may be under way
        return [rewritten]

    def _loop(self, statement: Statement, node: ast.For | ast.While) -> list[ast.stmt]:
        holes: dict[str, Any] = {
            role.upper(): statement.variable(role) for role in ("native", "more", "iterator", "count")
        }
        holes |= {"HEAD": statement.head, "LAST": statement.last}
        holes |= {"HEAD_SITE": self._site(Kind.HEAD, statement), "WATCH": self._site(Kind.WATCH, statement)}

        def filled(template: str, **more: object) -> list[ast.stmt]:
            return syntax.statements(template, node, **holes, **more)

        exhausted = filled("MORE = False; continue")
        plain = syntax.with_fields(node, body=_plain(node.body), orelse=exhausted)
        if isinstance(node, ast.For):
            plain = syntax.with_fields(plain, iter=syntax.located(syntax.load(holes["ITERATOR"]), node))
            header, replayed = (self._header(statement, node.iter, first) for first in (True, False))
            start = filled(_FOR_START, HEADER=header, REPLAYED=replayed)
            step = filled(_FOR_STEP, FETCH=[syntax.with_fields(plain, body=filled("break"))], PLAIN=[plain])
        else:
            start = filled("if _next <= HEAD: COUNT = 0")
            test = self._expression(statement, node.test)
            step = filled(_WHILE_STEP, TEST=test, EXHAUSTED=exhausted, PLAIN=[plain])
        # CPython lets go of an iterator as soon as its loop ends, which closes a generator.
        kept = [holes["ITERATOR"], *statement.sources.values()]
        release = [syntax.assignment(name, ast.Constant(None), node) for name in kept]
        body, orelse = map(self._block, statement.blocks)
        return filled(_LOOP, START=start, STEP=step, BODY=body, ORELSE=orelse, RELEASE=release)

    def _header(self, statement: Statement, node: ast.expr, first: bool) -> ast.expr:
        """The `first` evaluation keeps the sources. A loop that is entered in the middle has been handed them."""
        if name := statement.sources.get(node):
            if not first:
                return syntax.expression("SOURCE", node, SOURCE=name)
            return syntax.expression("(SOURCE := VALUE)", node, SOURCE=name, VALUE=self._expression(statement, node))
        assert isinstance(node, ast.Call) and replayed_call(node)
        args = [self._header(statement, arg, first) for arg in node.args]
        keywords = [syntax.with_fields(x, value=self._header(statement, x.value, first)) for x in node.keywords]
        return syntax.with_fields(node, args=args, keywords=keywords)

    def _expression(self, statement: Statement, node: ast.AST, in_comprehension: bool = False) -> Any:
        if isinstance(node, _OWN_SCOPE):
            return node
        site = None
        if not in_comprehension and isinstance(node, ast.expr) and _is_operand(node):
            site = self._site(Kind.OPERAND, statement, node)
        inside = in_comprehension or isinstance(node, COMPREHENSIONS)
        result = syntax.rebuilt(node, lambda child: self._expression(statement, child, inside))
        if isinstance(result, ast.Call) and isinstance(node, ast.Call):
            call = self._site(Kind.CALL, statement, node, in_comprehension)
            template = _NAMED_CALLEE if _is_dotted_name(node.func) else _COMPUTED_CALLEE
            result.func = syntax.expression(template, node.func, SITE=call, CALLEE=result.func)
        if site is None or not isinstance(node, ast.expr):
            return result
        template = "_result if _open[SITE] and (_result := _sites[SITE](_scope)) is not _go_on else OPERAND"
        return syntax.expression(template, node, SITE=site, OPERAND=result)


def _is_operand(node: ast.expr) -> bool:
    if not isinstance(node, (*_OPERATIONS, ast.ListComp)):
        return False
    nodes = list(ast.walk(node))
    return sum(isinstance(x, _OPERATIONS) for x in nodes) > 1 and not any(isinstance(x, _NOT_OPERANDS) for x in nodes)


def _is_dotted_name(node: ast.expr) -> bool:
    return _is_dotted_name(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def _plain(body: list[ast.stmt], *, restarts: bool = False) -> list[ast.stmt]:
    """The statements without sites. With `restarts`, a `continue` belongs to a loop that has them."""

    def change(node: ast.AST, restarts: bool) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal):  # the driver declares them once, at its top
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.Continue) and restarts:
            return syntax.statements("_next = 0; continue", node)
        if isinstance(node, (ast.expr, *_OWN_SCOPE)):
            return node
        own_body = node.body if isinstance(node, ast.For | ast.While) else []
        return syntax.rebuilt(node, lambda child: change(child, restarts and child not in own_body))

    return syntax.rebuilt(ast.Module(body, []), lambda node: change(node, restarts)).body
