"""Applies steps: the user's, and those that the cost models choose for the other kernels."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from jitcore.errors import CompileError, describe
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import LocalReplacer, renew
from jitcore.ir.values import Value
from jitcore.passes.analysis.loops import regions_of
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import kernels_in, name_loops, name_of, rename_copies
from jitcore.passes.schedule.steps import Step
from jitcore.passes.schedule.syntax import outline
from jitcore.passes.schedule.transform import Edit, Illegal, Scope, Transform, Verbs, by_verb
from jitcore.passes.schedule.verbs.registry import RESHAPING_VERBS
from jitcore.passes.simplify.licm import hoist_from


def step(verb: str, *operands: Op | str | int) -> Step:
    """For a cost model, which has the loops themselves."""
    return Step(verb, tuple(name_of(x) if isinstance(x, Op) else x for x in operands))


def follow_schedule(function: Function, options: Options) -> Function:
    """Apply the user's steps to the kernels that they name. Later passes grant the threads and lanes asked for."""
    labels = [kernel.attrs["label"] for kernel in kernels_in(name_loops(function, options).body)]
    for label, _ in options.schedule.kernels:
        if label not in labels:
            others = f"its kernels are {', '.join(labels)}" if labels else "it has no kernels"
            raise CompileError(f"the schedule names a kernel {label}, but for these arguments {others}")
    return apply_given(function, options, RESHAPING_VERBS)


def decide(
    function: Function, options: Options, choose: Callable[[Scope], Iterable[Step]], *own: type[Transform]
) -> Function:
    """Apply what a cost model chooses for each kernel, among the reshaping verbs and its `own`.

    A kernel that the user schedules gets their steps with the `own` verbs instead.
    """
    aliases, steps = Aliases(function), _given(options, by_verb(*own))
    for kernel in kernels_in(name_loops(function, options).body):
        if (label := kernel.attrs["label"]) not in steps:
            steps[label] = list(choose(Scope(function, kernel, aliases, options)))
    return apply_steps(function, options, steps, RESHAPING_VERBS | by_verb(*own))


def apply_given(function: Function, options: Options, verbs: Verbs) -> Function:
    """Apply those of the user's steps that have these verbs."""
    return apply_steps(function, options, _given(options, verbs), verbs)


def _given(options: Options, verbs: Verbs) -> dict[str, list[Step]]:
    return {label: [x for x in steps if x.verb in verbs] for label, steps in options.schedule.kernels}


def refuse_other_targets(function: Function, options: Options, own: Verbs, reason: str) -> None:
    """Raise for the first of the user's steps whose verb neither reshapes loops nor is this target's `own`."""
    for label, steps in options.schedule.kernels:
        for x in steps:
            if x.verb not in RESHAPING_VERBS and x.verb not in own:
                kernel = _kernel(_by_label(function), label, x)
                raise _refusal(Scope(function, kernel, Aliases(function), options), x, reason)


def apply_steps(function: Function, options: Options, steps: Mapping[str, Sequence[Step]], verbs: Verbs) -> Function:
    """Apply to each kernel, by its label, its steps in order, and record them in its attribute `steps`."""
    pending = {label: deque(ours) for label, ours in steps.items() if ours}
    while pending:
        function = _Round(function, options, verbs).run(pending)
        pending = {label: queue for label, queue in pending.items() if queue}
    return function


def _by_label(function: Function) -> dict[str, Op]:
    return {kernel.attrs["label"]: kernel for kernel in kernels_in(function.body)}


def _kernel(kernels: Mapping[str, Op], label: str, step: Step) -> Op:
    if label not in kernels:
        raise CompileError(f"cannot apply `{step}` to {label}: the kernel has been optimised away")
    return kernels[label]


class _Round:
    """Applies, in one edit of the function, as many of the pending steps as touch disjoint loops."""

    def __init__(self, function: Function, options: Options, verbs: Verbs) -> None:
        self.function, self.options, self.verbs, self.aliases = function, options, verbs, Aliases(function)
        self.edits: dict[Op, Edit] = {}
        self.reshaped: dict[str, set[str | None]] = {}  # for some kernels, the loops to hoist from afterwards

    def run(self, pending: Mapping[str, deque[Step]]) -> Function:
        kernels = _by_label(self.function)
        for label, queue in pending.items():
            self.take(Scope(self.function, _kernel(kernels, label, queue[0]), self.aliases, self.options), queue)
        function = _Editor(self.edits).run(self.function)
        hoisted_from: list[Op] = []
        for kernel in kernels_in(function.body) if self.reshaped else ():
            if kernel.attrs["label"] in self.reshaped:
                hoisted_from += _hoist(function, kernel, self.reshaped[kernel.attrs["label"]])
                rename_copies(kernel)
        return renew(function, hoisted_from)

    def take(self, scope: Scope, queue: deque[Step]) -> None:
        attrs, busy = scope.kernel.attrs, set[Op]()
        while queue:
            verb = self.verbs[queue[0].verb]
            loops = [scope.loops.get(name) for name in _loop_names(verb, queue[0])]
            touched = {op for loop in loops if loop for op in loop.walk() if op.regions}
            if busy and (None in loops or not busy.isdisjoint(touched)):
                return
            if (transform := _checked(scope, verb, next_step := queue.popleft())) is None:
                continue
            edits = transform.rewrite()
            self.edits |= edits
            busy |= touched if edits else set()
            attrs["steps"] = (*attrs.get("steps", ()), str(next_step))
            if transform.reshapes:
                self.reshaped.setdefault(attrs["label"], set()).add(transform.hoists_from)


def _hoist(function: Function, kernel: Op, names: set[str | None]) -> Iterator[Op]:
    """Hoist from the loops of these names, and give them."""
    for region in regions_of(kernel.body):
        for loop in [op for op in region.ops if "loop" in op.attrs and op.attrs["loop"] in names]:
            hoist_from(loop, region, Aliases(function))
            yield loop


class _Editor(LocalReplacer[Edit]):
    def replace(self, op: Op, edit: Edit) -> Sequence[Value]:
        return edit(self)


def _loop_names(verb: type[Transform], step: Step) -> list[str]:
    return [str(x) for role, x in zip(verb.roles(step) or (), step.operands, strict=True) if role == "LOOP"]


def _checked(scope: Scope, verb: type[Transform], step: Step) -> Transform | None:
    """A cost model only proposes, so its illegal steps are dropped. The user must hear of theirs."""
    pairs = list(zip(verb.roles(step) or (), step.operands, strict=True))
    try:
        if missing := [name for name in _loop_names(verb, step) if name not in scope.loops]:
            raise Illegal(f"it has no loop {missing[0]}")
        build: Callable[..., Transform] = verb
        return build(scope, *(scope.loops[str(x)] if role == "LOOP" else x for role, x in pairs))
    except Illegal as reason:
        if not step.line:
            return None
        raise _refusal(scope, step, str(reason)) from None


def _refusal(scope: Scope, step: Step, reason: str) -> CompileError:
    where = next((scope.loops[str(x)] for x in step.operands if x in scope.loops), scope.kernel)
    what = f"cannot apply `{step}`, on line {step.line} of the schedule, to {scope.kernel.attrs['label']}: {reason}"
    loops = "".join(f"\n    {line}" for line in outline(scope.kernel))
    return CompileError(f"{describe(what, where.loc[0])}\n  its loops at that point:{loops}")
