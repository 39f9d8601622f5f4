"""A function that can be traced although some of its statements cannot. Its program is looked at, and never run.

Each such statement becomes a library call that stands for CPython running it. The call takes the live variables, and
those of the statement's operands that can be compiled. What the statement assigns is unknown, so the statements that
read it become such calls too.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any

from jitcore.driver.mixed.outline import Outline, Statement, covers
from jitcore.explain.report import INTERPRETED
from jitcore.ir.location import Origin
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.value_tree import take_apart
from jitcore.trace.core.values import Array, Scalar, Traced
from jitcore.trace.interpreter import expressions, statements
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source import syntax
from jitcore.trace.source.definitions import Definition
from jitcore.trace.source.liveness import NONE, Names, assigned_names

_OPERATIONS = (ast.BinOp, ast.Call, ast.Compare)
_MAY_SKIP_PARTS = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_YIELDS = (ast.Yield, ast.YieldFrom)


class UnknownResult(Unsupported):
    """A callee returns what CPython has computed, to a caller that would go on with it."""


class _HandOver(ast.Expr):
    """Its value is a tuple of operands and a tuple of variables, which need not be bound."""

    @classmethod
    def of(cls, operands: list[ast.expr], variables: Names) -> _HandOver:
        names: list[ast.expr] = [syntax.load(name) for name in sorted(variables)]
        return cls(ast.Tuple([ast.Tuple(operands, ast.Load()), ast.Tuple(names, ast.Load())], ast.Load()))


class Sketch:
    """`discarded` are the calls, in all sketches, whose results go to CPython and so need not be known."""

    def __init__(self, original: Definition, discarded: set[Origin]) -> None:
        self.outline, self._discarded = Outline(original), discarded
        self._refused: dict[Statement, set[Origin]] = {x: set() for x in self.outline.statements if _pauses(x)}
        self._passed_over: set[Statement] = set()

    @functools.cached_property
    def definition(self) -> Definition:
        original = self.outline.definition
        if not self._refused:
            return original
        (node,) = syntax.statements("def f(): BODY", original.node, BODY=self._block(self.outline.body, NONE)[0])
        node = syntax.with_fields(node, name=original.name, args=original.node.args)
        assert isinstance(node, ast.FunctionDef)
        return Definition(node, original.file, original.class_name)

    def refuse(self, statement: Statement, at: Origin) -> bool:
        """Leave the statement to CPython, with the operation `at`. False if that has been done."""
        return self._note(statement, self._refused.setdefault(statement, set()), at)

    def discard(self, statement: Statement, at: Origin) -> bool:
        """The same, but the call `at` is still traced."""
        return self._note(statement, self._discarded, at)

    def _note(self, statement: Statement, known: set[Origin], at: Origin) -> bool:
        is_new = _place(at) not in known
        known.add(_place(at))
        self._refused.setdefault(statement, set())
        vars(self).pop("definition", None)
        return is_new

    def unseen(self) -> list[Statement]:
        return [statement for statement in self._passed_over if computes(statement)]

    def _block(self, block: list[Statement], unknown: Names) -> tuple[list[ast.stmt], Names]:
        """The statements, and the variables that are unknown after them."""
        written: list[ast.stmt] = []
        for statement in block:
            nodes, unknown = self._statement(statement, unknown)
            written += nodes
        return written, unknown

    def _statement(self, statement: Statement, before: Names) -> tuple[list[ast.stmt], Names]:
        node = statement.node
        reads_unknown = not before.isdisjoint(_read(statement))
        is_left = reads_unknown or statement in self._refused
        if reads_unknown and statement not in self._refused:
            self._passed_over.add(statement)
        changed = _assigned(statement) | _receiver(statement) & self.outline.definition.locals
        unknown = before | changed if is_left else before - _assigned(statement)
        blocks, after = [], unknown
        for block in statement.blocks:
            nodes, ending = self._block(block, after if isinstance(node, ast.Try) else unknown)
            blocks.append(nodes)
            after |= ending
        if statement.is_loop and not after <= before:  # the next iteration starts with more that is unknown
            return self._statement(statement, before | after)
        if is_left:
            return self._in_place_of(statement, before, blocks), after
        if isinstance(node, ast.Try):
            handlers = [syntax.with_fields(x, body=body) for x, body in zip(node.handlers, blocks[1:], strict=False)]
            parts = {"body": blocks[0], "handlers": handlers, "orelse": blocks[-2], "finalbody": blocks[-1]}
        else:
            parts = dict(zip(("body", "orelse"), blocks, strict=False))
        return [syntax.with_fields(node, **parts) if parts else node], after

    def _in_place_of(self, statement: Statement, unknown: Names, blocks: list[list[ast.stmt]]) -> list[ast.stmt]:
        node, outline = statement.node, self.outline
        operands = [x for part in _expressions(statement) for x in self._operands(statement, part, unknown)]
        written: list[ast.stmt] = [_HandOver.of(operands, outline.live_before(statement))]
        if isinstance(node, ast.If) or statement.is_loop:
            written.append((ast.While if statement.is_loop else ast.If)(_call(_call_python, node), *blocks))
        elif blocks:  # of a `with`, or of a `try` without its handlers
            written += blocks[0] + blocks[-2] + blocks[-1] if isinstance(node, ast.Try) else blocks[0]
            written.append(_HandOver.of([], outline.live_after(statement)))
        elif isinstance(node, ast.Return):
            written.append(ast.Return(_call(self._result, node)))
        elif isinstance(node, ast.Raise):
            written.append(ast.Raise(ast.Constant(Exception)))  # type: ignore[arg-type]
        return [syntax.located(made, node) for made in written]

    def _operands(self, statement: Statement, node: ast.AST, unknown: Names) -> Iterator[ast.expr]:
        """The largest parts of an expression that have no obstacle."""
        if isinstance(node, ast.expr):
            inside = [x for x in self._discarded if x.file == self.outline.definition.file and covers(node, x)]
            parts = list(ast.walk(node))
            if (
                (inside or isinstance(node, _OPERATIONS))
                and all(_is_at(node, x) for x in inside)
                and not any(covers(node, x) for x in self._refused.get(statement, ()))
                and not any(isinstance(x, (*_YIELDS, ast.NamedExpr)) or getattr(x, "id", "") in unknown for x in parts)
            ):
                yield node
                return
        if not isinstance(node, _MAY_SKIP_PARTS):
            for child in ast.iter_child_nodes(node):
                yield from self._operands(statement, child, unknown)

    def _result(self) -> None:
        if (caller := current().position.caller) and _place(caller) not in self._discarded:
            raise UnknownResult("what Python has computed")


def yields(outline: Outline) -> dict[Origin, Unsupported]:
    """Only CPython can pause a frame."""
    return {outline.origin_of(statement): Unsupported("a `yield`") for statement in filter(_pauses, outline.statements)}


def computes(statement: Statement) -> bool:
    """Whether it does more than pass values on."""
    return statement.is_loop or any(isinstance(x, (*_OPERATIONS, ast.AugAssign)) for x in statement.own_nodes)


@statements.executes(_HandOver)
def _hand_over(frame: Frame, node: Any) -> None:
    operands, variables = node.value.elts
    values = [frame.slots[name.id].value for name in variables.elts if name.id in frame.slots]
    _call_python(expressions.value_of_node(frame, operands), *values)


def _call_python(*values: Traced) -> Scalar:
    """The result stands for the outcome of a test."""

    def leaves(value: Traced) -> list[Traced]:
        parts = take_apart(value)
        return [leaf for x in parts[1] for leaf in leaves(x)] if parts else [value] * isinstance(value, Array | Scalar)

    boxer, result = boxing.Boxer(), python_calls.Result()
    outcome = result.number(python_calls.RESULT, bool)
    result.append(boxer, boxer.box(tuple(leaves(values))), INTERPRETED)
    return outcome


def _call(function: Callable[..., Any], at: ast.stmt, *args: ast.expr) -> ast.expr:
    callee = ast.Constant(Intrinsic(INTERPRETED, function))  # type: ignore[arg-type]
    return syntax.located(ast.Call(callee, list(args), []), at)


def _place(origin: Origin) -> Origin:
    return origin._replace(op="", caller=None)


def _is_at(node: ast.expr, origin: Origin) -> bool:
    return (node.lineno, (node.col_offset, node.end_lineno, node.end_col_offset)) == (origin.line, origin.span)


def _pauses(statement: Statement) -> bool:
    return any(isinstance(node, _YIELDS) for node in statement.own_nodes)


def _expressions(statement: Statement) -> list[ast.AST]:
    """Its own, without those of the statements inside it."""
    return [x for x in ast.iter_child_nodes(statement.node) if isinstance(x, ast.expr | ast.withitem)]


def _read(statement: Statement) -> Names:
    node = statement.node
    names = (x for top in (_expressions(statement) if statement.blocks else [node]) for x in ast.walk(top))
    updated = node.target if isinstance(node, ast.AugAssign) else None
    return frozenset(x.id for x in names if isinstance(x, ast.Name) and (x is updated or type(x.ctx) is not ast.Store))


def _assigned(statement: Statement) -> Names:
    return frozenset(assigned_names(_expressions(statement) if statement.blocks else [statement.node]))


def _receiver(statement: Statement) -> Names:
    """The object of a method that is called for its effect, as `append` is."""
    match statement.node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner)))):
            return frozenset([owner])
    return NONE
