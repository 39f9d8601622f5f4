"""Draws schedules at random, keeping the steps that the compiler accepts."""

import dataclasses

from jitcore import CompileError
from jitcore.driver.programs import compiler_for
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.verifier import verify
from jitcore.passes.pipeline import run_passes
from jitcore.passes.schedule.apply import apply_steps
from jitcore.passes.schedule.names import kernels_in, loops_in, name_loops
from jitcore.passes.schedule.steps import Schedule, Step
from jitcore.passes.verbs import VERBS
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace

NUMBERS = [2, 2, 3, 4, 4, 5, 8, 16]
_MAX_GROWTH = 60  # ops. Further copies of a loop would only keep LLVM busy.


def random_schedule(rng, fn, args, settings, verbs, tries=12):
    """The schedule, and the messages of the steps that were refused. `rng` is a `random.Random`."""
    compiler, kept, refusals = compiler_for(settings), {}, []
    passes = compiler.passes()
    function = trace(fn, args, {}, SizeHistory(settings.size_optimizations)).function
    scheduled = dataclasses.replace(compiler.options, schedule=_schedule({"any": []}))  # so that it has no versions
    function = run_passes(function, passes[: passes.index(name_loops) + 1], scheduled)
    limit = _size(function) + _MAX_GROWTH
    labels = [kernel.attrs["label"] for kernel in kernels_in(function.body)]
    for label in reversed(labels):  # consumers first, while their producers have no steps
        drawn = sorted(rng.choices(verbs, k=tries), key=lambda verb: (not VERBS[verb].reshapes, verb == "parallel"))
        for verb in drawn:
            kernel = next((op for op in kernels_in(function.body) if op.attrs["label"] == label), None)
            if kernel is None:
                break
            step = Step(verb, _operands(rng, verb, kernel, labels), line=1)
            options = dataclasses.replace(compiler.options, schedule=_schedule(kept))
            try:
                changed = apply_steps(Rewriter().run(function), options, {label: [step]}, VERBS)
            except CompileError as refusal:
                refusals.append(str(refusal))
                continue
            verify(changed)
            if _size(changed) <= limit:
                function = changed
                kept.setdefault(label, []).append(step)
    return _schedule(kept), refusals


def _size(function):
    return sum(1 for _ in function.body.walk())


def _schedule(steps):
    return Schedule(tuple((label, tuple(ours)) for label, ours in steps.items()))


def _operands(rng, verb, kernel, labels):
    """Several loops are neighbours, which is what has a chance of being legal."""
    names = [loop.attrs["loop"] for loop, _ in loops_in(kernel.body) if "loop" in loop.attrs] or ["i"]
    words = VERBS[verb].usage.split()[1:]
    count = sum("LOOP" in word for word in words) + (words[-1].endswith("...") and rng.random() < 0.3)
    first = rng.randrange(max(len(names) - count + 1, 1))
    loops = (names * count)[first : first + count]
    if verb == "reorder":
        loops = rng.sample(loops, count) if count > 2 else loops[::-1]
    numbers = [word for word in words if "LOOP" not in word and word != "KERNEL"]
    numbers = [rng.choice(NUMBERS) for word in numbers if not word.startswith("[") or rng.random() < 0.7]
    return (*[rng.choice(labels)] * ("KERNEL" in words), *loops, *numbers)
