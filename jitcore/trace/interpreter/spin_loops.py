"""Recognises a loop that waits for another thread or a signal handler, such as `while self.running`.

What a function reads from outside is read once, when it is called. So such a loop would never end.
"""

from __future__ import annotations

import ast

from jitcore.ir import ops
from jitcore.ir.graph import Op
from jitcore.ir.values import TRUE
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.source.liveness import scope_walk


def waits_for_outside(frame: Frame, node: ast.While, loop: Op) -> bool:
    """Whether the traced loop has no way out, although the source has one that depends on more than local variables."""
    if loop.body.yields[-1] != TRUE or any(op.kind is ops.RETURN for op in loop.body.walk()):
        return False
    inside = list(scope_walk(node.body))
    if any(isinstance(x, ast.Raise) for x in inside):
        return False
    tests = [node.test, *(x.test for x in inside if isinstance(x, ast.If) and _leaves(x))]
    return any(_is_shared(frame, x) for x in scope_walk(tests))


def _leaves(node: ast.If) -> bool:
    return any(isinstance(x, ast.Break | ast.Return) for x in scope_walk([node]))


def _is_shared(frame: Frame, node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in frame.definition.locals
    return isinstance(node, ast.Attribute | ast.Subscript | ast.Call)
