"""What each verb of a schedule implements, and the pieces that several of them share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.builder import Body, Builder
from jitcore.ir.graph import Function, Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import defined_in
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import loops_in, name_of, named_loops
from jitcore.passes.schedule.steps import Step

Edit = Callable[[Rewriter], Sequence[Value]]  # builds what replaces an op, and gives its results


class Illegal(Exception):
    """The message is the reason, in the user's terms."""


class Scope:
    """The kernel that a step is applied to. It is valid until the function is rewritten."""

    def __init__(self, function: Function, kernel: Op, aliases: Aliases, options: Options) -> None:
        self.function, self.kernel, self.aliases, self.options = function, kernel, aliases, options

    @functools.cached_property
    def loops(self) -> dict[str, Op]:
        return named_loops(self.kernel)

    @functools.cached_property
    def _enclosing(self) -> dict[Op, list[Op]]:
        found, path = dict[Op, list[Op]](), list[Op]()
        for loop, depth in loops_in(self.kernel.body):
            found[loop] = path[:depth]
            path[depth:] = [loop]
        return found

    def around(self, loop: Op) -> list[Op]:
        """The loops that enclose this one, outermost first."""
        return self._enclosing[loop]

    def require_exact_indices(self) -> None:
        """For a step that tests dependences."""
        if "flat" in self.kernel.attrs:
            raise Illegal("it must come before `merge`, which hides which elements are the same")


class Transform:
    """One step, about to be applied. The constructor is its legality check, and raises `Illegal`.

    It takes the scope, and then the operands that `usage` lists, with each LOOP as its op.
    """

    usage: ClassVar[str]
    reshapes: ClassVar[bool] = True  # otherwise it says what runs a loop, once all have their final shape
    hoists_from: str | None = None  # a loop in which the rewrite may leave code that the loop does not change

    @classmethod
    def roles(cls, step: Step) -> list[str] | None:
        """For each operand, its word in the usage, such as LOOP. None if the operands do not fit that."""
        words, given = cls.usage.split()[1:], len(step.operands)
        words += words[-1:] * (given - len(words)) * words[-1].endswith("...")
        if not sum(not word.startswith("[") for word in words) <= given <= len(words):
            return None
        words = [word.strip("[].") for word in words[:given]]
        pairs = zip(words, step.operands, strict=True)
        return words if all(isinstance(x, str) == (word in ("LOOP", "KERNEL")) for word, x in pairs) else None

    def rewrite(self) -> dict[Op, Edit]:
        """Set attributes in place, and say which ops to replace."""
        raise NotImplementedError


Verbs = dict[str, type[Transform]]


def by_verb(*transforms: type[Transform]) -> Verbs:
    return {transform.usage.split()[0]: transform for transform in transforms}


def require_independent(loop: Op) -> None:
    if loop.kind is not ops.FORALL:
        reason = loop.attrs.get("serial", "each iteration must follow the one before")
        sums = any(result.scalar.kind in "fc" for result in loop.results)
        hint = " (a floating-point sum or product keeps its order unless fastmath=True)" * sums
        raise Illegal(f"{name_of(loop)} runs in order: {reason}{hint}")


def error_kinds(loop: Op) -> int:
    checks = (op for op in loop.body.walk() if op.kind is ops.CHECK and not op.attrs.get("unordered"))
    return len({op.attrs.get("error") for op in checks})


def require_same_error(loop: Op) -> None:
    """Raise `Illegal` unless the iterations, run in any order, raise the error that they would raise in order."""
    if (kinds := error_kinds(loop)) > 1:
        raise Illegal("it may raise errors of several kinds, and the first must stay the first")
    if kinds and any(op.kind is ops.LOOP for op in loop.body.walk()):
        raise Illegal("it may raise, and a `while` loop that never ends must not get in the way")


def can_run_twice(loop: Op, aliases: Aliases) -> bool:
    """Whether repeating an iteration leaves the same in memory."""
    if any(op.kind is gpu.ATOMIC for op in loop.body.walk()):
        return False
    return not aliases.may_any_alias(read_by([loop]), written_by([loop]) - defined_in(loop))


def require_between(what: str, number: int, least: int, most: int) -> None:
    if not least <= number <= most:
        raise Illegal(f"the {what} must be from {least} to {most}")


def loop_like(
    b: Builder, model: Op, name: str, start: Value | int, stop: Value, body: Body, initial: Sequence[Value] = ()
) -> Sequence[Value]:
    """A loop that combines or carries what the model does."""
    results = b.forall(start, stop, body) if model.kind is ops.FORALL else b.serial(start, stop, body, initial)
    b.region.ops[-1].attrs = model.attrs | {"loop": name}
    b.region.ops[-1].attrs.pop("scan", None)  # that vouches for the model's body, which this one may not have
    return results


def iterations(b: Builder, start: Value, stop: Value) -> Value:
    """How often a loop runs, or a negative number. A user's bounds may be too far apart to subtract."""
    return stop - start if fits_int64(stop - start) else b.apply("maximum", start, stop) - start


def pieces(b: Builder, count: Value, size: int) -> Value:
    if fits_int64(count + size):
        return b.ceil_divide(count, size)
    return b.apply("floor_divide", b.apply("maximum", count, 0) - 1, size) + 1
