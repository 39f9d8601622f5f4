"""What a report says of a function that cannot be compiled whole."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.fallback import Declined, in_users_words
from jitcore.driver.mixed.fallback import Mixed
from jitcore.driver.mixed.plan import TOO_LITTLE, Plan
from jitcore.driver.programs import compiler_for
from jitcore.explain import sketch
from jitcore.explain.preview import Preview
from jitcore.explain.report import Interpreted, Report, make_report
from jitcore.ir.graph import Function
from jitcore.ir.location import Origin
from jitcore.ir.text.parser import parse_function
from jitcore.trace.core.signals import Unsupported
from jitcore.utils.source_files import is_own, short_name

_WHOLE = "all of it runs as plain Python, since it cannot be split into compiled and interpreted statements"
_NOT_RUN = "no such call has been made, so this is a forecast: a call leaves to Python what is too small to gain"


def explain_refusal(
    dispatcher: Dispatcher, reason: Unsupported, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Report:
    fallback, name, recompilations = dispatcher.fallback, dispatcher.name, dispatcher.recompilations
    plan = fallback.plan_for(Declined.because(reason), args, keywords) if isinstance(fallback, Mixed) else None
    if plan is None:
        code = getattr(dispatcher.function, "__code__", None)
        start = Origin("", code.co_filename, code.co_firstlineno) if code else Origin("", "<unknown>", 0)
        statement = _item(next(reason.origin.stack()) if reason.origin else start, reason)
        return make_report(name, [], compiler_for(dispatcher.settings), recompilations, [statement], [_WHOLE])

    preview = Preview()
    preview.explore(dispatcher.function, args, keywords, reason)
    if plan.visited:
        functions, obstacles, remarks = _as_run(plan, preview)
    else:
        functions, obstacles = [preview.function] if preview.function else [], preview.obstacles
        remarks = [_NOT_RUN, *_unseen(preview.unseen(), "only a call shows what Python gives there")]
    obstacles = obstacles or {plan.outline.origin_of(plan.outline.body[0]): reason}
    items = sorted((_item(*pair) for pair in obstacles.items()), key=lambda x: (x.file, x.line))
    return make_report(name, functions, compiler_for(plan.family.settings), recompilations, items, remarks)


def _as_run(root: Plan, preview: Preview) -> tuple[list[Function], dict[Origin, Unsupported], list[str]]:
    """The regions that calls have reached. For the statements that they have not, the preview stands in."""
    file = root.outline.definition.file
    plans = [root, *(plan for plan in root.family.callees.values() if is_own(plan.outline.definition.file, file))]
    traces = map(parse_function, root.family.traces)
    regions = {_places(function): function for function in traces}  # of one region's programs, the latest
    compiled = {(file, line) for places in regions for file, line, _ in places}
    obstacles = {at: reason for at, reason in preview.obstacles.items() if (at.file, at.line) not in compiled}
    for plan in plans:
        obstacles |= sketch.yields(plan.outline)
        for statement, reason in plan.interpreted.items():
            at = plan.outline.origin_of(statement)
            if reason is not TOO_LITTLE:
                obstacles[at] = reason
            elif sketch.computes(statement):
                obstacles.setdefault(at, reason)
    unseen = [plan.outline.origin_of(statement) for plan in plans for statement in plan.unseen()]
    return list(regions.values()), obstacles, _unseen(set(unseen) - obstacles.keys(), "no call has got there")


def _places(function: Function) -> frozenset[tuple[str, int, object]]:
    origins = (frame for op in function.body.walk() for origin in op.loc for frame in origin.stack())
    return frozenset((origin.file, origin.line, origin.span) for origin in origins)


def _item(statement: Origin, reason: Unsupported) -> Interpreted:
    cause, (what, fix) = reason.origin, in_users_words(reason)
    is_elsewhere = cause and (cause.file, cause.function) != (statement.file, statement.function)
    where = f", in {cause.function} ({short_name(cause.file)}:{cause.line})" if cause and is_elsewhere else ""
    return Interpreted(statement.file, statement.line, what + where, fix)


def _unseen(statements: Iterable[Origin], why: str) -> list[str]:
    lines: dict[str, list[str]] = {}
    for file, line in sorted({(x.file, x.line) for x in statements}):
        lines.setdefault(short_name(file), []).append(str(line))
    return [f"not seen: {file}:{', '.join(numbers)}, since {why}" for file, numbers in lines.items()]
