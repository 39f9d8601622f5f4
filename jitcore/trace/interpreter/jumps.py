"""`break`, `continue` and an inlined `return`, which set the frame's jump.

While that is a run-time value, the statements that follow run under a test of it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from jitcore.ir.values import Value
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.values import DEAD, as_number, number, value_of
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source.liveness import NONE, Names

ONWARD, CONTINUE, BREAK, RETURN = range(4)


def ends_in_jump(frame: Frame, body: Sequence[ast.stmt]) -> bool:
    kinds = (ast.Break, ast.Continue) if frame.is_outermost else (ast.Break, ast.Continue, ast.Return)
    return bool(body) and isinstance(body[-1], kinds)


def _live_at(frame: Frame, jump: int) -> Names:
    liveness = frame.definition.liveness
    if jump == RETURN or not frame.loops:
        return NONE
    return (liveness.after if jump == BREAK else liveness.at_head)[frame.loops[-1]]


def live_after(frame: Frame, node: ast.stmt) -> Names:
    """What may be read after the statement, or where a jump out of it leads."""
    return frame.definition.liveness.after[node] | _live_at(frame, CONTINUE)


def dead_after(frame: Frame, node: ast.stmt, blocks: Sequence[Sequence[ast.stmt]]) -> flow.IsDead:
    """The variables that nothing reads after these blocks, which end where the statement does."""
    return frame.dead_unless(
        live_after(frame, node) if leaving(frame, blocks) else frame.definition.liveness.after[node]
    )


def forget_all_but(frame: Frame, live: Names) -> None:
    dead = frame.dead_unless(live)
    for slot in frame.slots.values():
        if dead(slot) and slot.value is not DEAD:
            current().journal.set(slot, DEAD)


def _jump(frame: Frame) -> Value:
    return value_of(as_number(frame.jump.value))


def jump_is(frame: Frame, comparison: str, jump: int) -> Value:
    return builder().apply(comparison, _jump(frame), jump)


def unless_jumping(frame: Frame, action: Callable[[], object], live: Names, after: Sequence[ast.stmt] = ()) -> None:
    """Run `action` only if no jump is under way. `after` are the statements that may have started one."""

    def onward() -> None:
        current().journal.set(frame.jump, ONWARD)
        action()

    def jumping() -> None:
        forget_all_but(frame, _live_at(frame, CONTINUE))
        if len(kinds := leaving(frame, [after])) == 1:
            current().journal.set(frame.jump, *kinds)
        elif kinds:  # the range shows later tests that what was forgotten cannot be read
            current().journal.set(frame.jump, number(builder().apply("maximum", _jump(frame), min(kinds)), int))

    flow.branch(jump_is(frame, "equal", ONWARD), onward, jumping, frame.dead_unless(live))


def start(frame: Frame, jump: int) -> None:
    forget_all_but(frame, _live_at(frame, jump))
    current().journal.set(frame.jump, jump)


def leaving(frame: Frame, blocks: Sequence[Sequence[ast.stmt]]) -> set[int]:
    """The jumps that can leave these statements."""
    found: set[int] = set()
    for node in (node for block in blocks for node in block):
        if isinstance(node, ast.For | ast.While):
            found |= (leaving(frame, [node.body]) & {RETURN}) | leaving(frame, [node.orelse])
        elif isinstance(node, ast.If | ast.With):
            found |= leaving(frame, [node.body, getattr(node, "orelse", [])])
        elif isinstance(node, ast.Try):
            found |= leaving(frame, [node.body, node.orelse, node.finalbody, *(each.body for each in node.handlers)])
        elif isinstance(node, ast.Break | ast.Continue):
            found.add(BREAK if isinstance(node, ast.Break) else CONTINUE)
        elif (isinstance(node, ast.Return) and not frame.is_outermost) or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom) and frame.abandoned
        ):
            found.add(RETURN)
    return found
