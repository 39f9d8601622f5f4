"""The `try` and `with` statements that are open, and what an error does on its way out through them.

The IR knows nothing of handlers. Wherever an operation can fail, the cleanups and the handler that its error would
reach are traced right there, in a cold branch. That ends in the final error, or in a jump to the end of the statement.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple, NoReturn

from jitcore.ir import ops
from jitcore.ir.graph import Op, Region
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.values import FALSE, TRUE, Value, static
from jitcore.runtime.calling import abi, error_helpers, guards, sites
from jitcore.runtime.calling.error_helpers import ErrorClasses
from jitcore.runtime.calling.sites import Apply, Constant, NeedsPython, Payload
from jitcore.trace.boundary import boxing, exits, python_calls
from jitcore.trace.boundary.places import Location
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import check
from jitcore.trace.core.models import UnknownError
from jitcore.trace.core.signals import Unreachable, Unsupported
from jitcore.trace.core.slots import Accessor, now
from jitcore.trace.core.values import Deferred, Traced, class_of, value_of
from jitcore.trace.interpreter import checkpoints
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.python import exception_objects

BRIEF = 2**16  # steps. An interrupt in so short a body is as good as one in the cleanup, which Python cuts short too.

_LIBRARIES = ("builtins", "numpy", "scipy")


class Scope:
    """An open statement. This kind does nothing about errors."""

    reads: Set[str] = frozenset()  # the variables of `frame` that it reads when an error passes

    def __init__(self, frame: Frame | None) -> None:
        trace = current()
        self.outer, self.frame = innermost(), frame
        self.nesting = frame and frame.nesting()
        self.position, self.calls, self.node = trace.position, trace.calls, trace.position.node
        self.origin, self.depth = trace.position.origin(""), trace.region_depth
        self.differentiating = trace.differentiating

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer

    def classes(self) -> ErrorClasses:
        """The errors that need code of their own for this statement's sake."""
        return ()

    def pass_through(self, error: Traced) -> Traced:
        """Trace what the statement does about the error. It returns, with the error, only if that goes on."""
        return error

    def wrap(self, call: Op, template: sites.Template) -> sites.Template:
        """The template for a call to Python that is made inside the statement."""
        return template

    def allows_yield(self) -> bool:
        """Whether a generator can be left inside the statement, and closed there, with nothing to show for it."""
        return False

    def refusal(self, what: str, fix: str) -> Unsupported:
        error = Unsupported(what, fix)
        error.origin = self.origin
        return error

    @contextmanager
    def resumed(self, outer: Scope | None) -> Iterator[None]:
        """Be back at the statement, from wherever the error came."""
        trace = current()
        calls, trace.calls = trace.calls, self.calls
        nested = self.frame.nested(self.nesting) if self.frame and self.nesting else nullcontext()
        try:
            with inside(outer), nested, checkpoints.kept(self.frame), trace.user_code(self.position):
                self.position.node = self.node
                yield
        finally:
            trace.calls = calls

    # What the rest of the tracer asks of the innermost scope

    def catch_check(self, condition: Value, error: type, site: sites.SiteInfo, payload: Sequence[Value]) -> bool:
        prepare()
        if issubclass(error, NeedsPython):
            return False
        catcher = _catcher(error)
        if catcher is None and _among_statements():
            catcher = next((scope for scope in self.chain() if isinstance(scope, Handling)), None)
        if catcher is not None:
            _unless(condition, exception_objects.of_check(error, site, payload), catcher)
        return catcher is not None

    @contextmanager
    def flushing(self) -> Iterator[None]:
        cleanups = [scope for scope in self.chain() if isinstance(scope, Cleanup)]
        with inside(None):
            for slot, note in list(current().inputs.assigned.items()):
                if slot.write_back and any(note in cleanup.promised for cleanup in cleanups):
                    slot.write_back(slot.value)
        yield
        for cleanup in cleanups:
            cleanup.version += 1
        prepare()

    def catch_call(self, call: Op) -> None:
        if "transfer" in call.attrs or not _among_statements():
            return
        prepare()
        table, index = current().sites, call.attrs["site"]
        for scope in self.chain():
            table[index] = replace(table[index], template=scope.wrap(call, table[index].template))
        site = table[index]
        caught = [(scope, cls) for scope in self.chain() for cls in scope.classes() if _may_raise(call, site, cls)]
        if not caught:
            return
        # The call is made first for its outcome alone. What is left of it unpacks the result.
        boxer, first = boxing.Boxer(), python_calls.Result()
        boxer.leaves, boxer.payload = list(site.leaves), list(call.operands)
        succeeded = first.number(guards.Item(python_calls.RESULT, 0), bool)
        outcome = first.object(guards.Item(python_calls.RESULT, 1), UnknownError)
        classes = tuple(dict.fromkeys(cls for _, cls in caught))
        template = around(error_helpers.attempt, call, site.template, classes)
        with inside(None):
            first.emit(boxer, template, call.attrs["name"], **{k: call.attrs.pop(k, ()) for k in ("writes", "outside")})
        _unless(succeeded.value, outcome, caught[0][0])
        table[index] = replace(site, leaves=(*site.leaves, abi.Object()), template=Payload(len(site.leaves)))
        call.operands = [*call.operands, outcome.value]


class Clause(NamedTuple):
    classes: ErrorClasses
    run: Callable[[Traced], NoReturn]


class Catching(Scope):
    """The `except` clauses of a `try`."""

    def __init__(self, frame: Frame | None, clauses: Sequence[Clause]) -> None:
        super().__init__(frame)
        self.clauses = clauses

    def classes(self) -> ErrorClasses:
        return tuple(cls for clause in self.clauses for cls in clause.classes)

    def unmet_interrupt(self, body: Sequence[Op]) -> str | None:
        """What signal handlers raise never gets here. A catch-all around array statements is not meant for that."""
        expects = any(cls in (KeyboardInterrupt, SystemExit, TimeoutError) for cls in self.classes())
        loops = BaseException in self.classes() and any(op.kind.is_sequential for op in Region((), body).walk())
        return "a handler for an interrupt" if (expects or loops) and _steps(body) > BRIEF else None

    def allows_yield(self) -> bool:
        return not issubclass(GeneratorExit, self.classes())

    def pass_through(self, error: Traced) -> Traced:
        for classes, run in self.clauses:
            flow.branch(_matches(error, classes), functools.partial(run, error), lambda: None)
        return error


class Handling(Scope):
    """The code that runs because of `error`, which was raised at `location`."""

    def __init__(self, error: Traced) -> None:
        super().__init__(None)
        self.error, self.location = error, builder().loc

    def allows_yield(self) -> bool:
        return True

    def as_context_of(self, error: Traced) -> Traced:
        is_again = exception_objects.unlinked(error) is exception_objects.unlinked(self.error)
        return error if is_again else exception_objects.linked(error, "__context__", self.error)


class Cleanup(Scope):
    """A `finally` block or an `__exit__` method. `run` gets the error, or None if the body has ended without one.

    No code runs after an interrupt. But assignments to outside state reach the caller only when the call ends, and the
    last one counts. So a cleanup that does nothing else is rehearsed: its assignments are published in advance, and
    errors of every kind may pass it by.
    """

    def __init__(self, frame: Frame, reads: Set[str], run: Callable[[Traced], None], *, rehearses: bool) -> None:
        super().__init__(frame)
        self.reads, self.run = reads, run
        self.needs_errors = self.needs_interrupts = not rehearses
        self.promised: set[int] = set()  # the places that have been published in advance
        self.born, self.seen, self.version = now(), len(current().journal.history), 0
        frames = [(scope.frame, scope.reads) for scope in self.chain() if scope.frame]
        self.unread = {slot for owner, _ in frames for slot in (owner.jump, owner.result, *owner.slots.values())} - {
            owner.slots.get(name) for owner, names in frames for name in names | owner.definition.liveness.always
        }

    def classes(self) -> ErrorClasses:
        return (BaseException,) if self.needs_errors else ()

    def pass_through(self, error: Traced) -> Traced:
        self.finish(error)
        return error

    def unmet_interrupt(self, body: Sequence[Op]) -> str | None:
        is_unmet = self.needs_interrupts and _steps(body) > BRIEF
        return "a cleanup that would have to run after Ctrl-C" if is_unmet else None

    def finish(self, error: Traced) -> None:
        built = builder().region.ops
        start = len(built)
        try:
            self.run(error)
        except Unreachable:
            self._keep_promises(built[start:])
            raise
        self._keep_promises(built[start:])

    def _keep_promises(self, built: Sequence[Op]) -> None:
        if self.promised - _published(built):
            raise _BrokenPromise("a cleanup that assigns to outside state on some paths only")

    def rehearse(self) -> None:
        self.needs_errors = self.needs_errors or not self._rehearse(Accessor(UnknownError, {}))
        if self.needs_errors and not self.needs_interrupts:
            self.needs_interrupts = not self._rehearse(Deferred(KeyboardInterrupt, KeyboardInterrupt))
        if self.needs_interrupts:
            self._keep_promises(())

    def _rehearse(self, error: Traced) -> bool:
        trace, region, mark = current(), Region(), current().journal.mark()
        seen = len(trace.journal.history)
        try:
            with flow.statements_in(region), self.resumed(None):
                self.run(error)
        except (Unsupported, Unreachable):
            only_assigns = False
        else:
            only_assigns = all(op.kind is ops.PUBLISH or all(map(_is_arithmetic, op.walk())) for op in region.ops)
            only_assigns &= not any(isinstance(x, Location) and x.is_new for x in trace.journal.history[seen:])
        if only_assigns:
            self._keep_promises(region.ops)
            self.promised = _published(region.ops)
            trace.b.region.ops += region.ops if self.promised else []
        if not (only_assigns and self.promised):
            trace.journal.rollback(mark)
        return only_assigns


class _BrokenPromise(Unsupported):
    """What was published in advance may not be assigned after all."""


def _published(built: Sequence[Op]) -> set[int]:
    return {op.attrs["slot"] for op in built if op.kind is ops.PUBLISH}


def _is_arithmetic(op: Op) -> bool:
    checks_range = op.attrs.get("error") == NeedsPython.__name__ and op.attrs["site"] not in current().restarts
    return isinstance(op.kind, Pure) or op.kind is ops.IF or checks_range


def innermost() -> Scope | None:
    scope = current().handlers
    assert scope is None or isinstance(scope, Scope)
    return scope


def scopes() -> list[Scope]:
    scope = innermost()
    return list(scope.chain()) if scope else []


@contextmanager
def inside(scope: Scope | None) -> Iterator[None]:
    trace = current()
    outer, trace.handlers = trace.handlers, scope
    try:
        yield
    finally:
        trace.handlers = outer


def protect(scope: Catching | Cleanup, body: Callable[[], Traced]) -> Traced:
    """Trace the body of a statement."""
    built = builder().region.ops
    start = len(built)

    def require_brief() -> None:
        if (what := scope.unmet_interrupt(built[start:])) is not None:
            raise scope.refusal(f"{what}, around code that may run for long", "compile a function for just that code")

    try:
        with inside(scope):
            prepare()
            result = body()
    except Unreachable:
        require_brief()
        raise
    require_brief()
    return result


def clean_up_after(frame: Frame, body: Callable[[], None], reads: Set[str], run: Callable[[Traced], None]) -> None:
    """`body()`, and then `run` on every way out of it."""

    def attempt(*, rehearses: bool) -> None:
        scope = Cleanup(frame, reads, run, rehearses=rehearses)
        protect(scope, body)
        frame.position.node = scope.node
        scope.finish(None)

    def again(reason: Unsupported) -> None:
        if not isinstance(reason, _BrokenPromise):
            raise reason
        frame.position.node = node
        attempt(rehearses=False)

    node = frame.position.node
    flow.first_that_compiles(lambda: attempt(rehearses=True), again)


def prepare() -> None:
    """Rehearse the open cleanups, unless that has been done since anything that they may read has changed."""
    cleanups = [scope for scope in scopes() if isinstance(scope, Cleanup)]
    if not cleanups:
        return
    first, journal = cleanups[0], current().journal

    def rehearse() -> Value:
        mark = journal.mark()
        for cleanup in cleanups:
            if _among_statements():
                cleanup.rehearse()
            else:
                cleanup.needs_errors = True
        journal.rollback(mark)
        return TRUE

    first.version += any(slot.born < first.born and slot not in first.unread for slot in journal.history[first.seen :])
    builder().remember((first, first.version), rehearse)
    first.seen = len(journal.history)


def throw(error: Traced) -> NoReturn:
    """`raise error`."""
    prepare()
    if (catcher := _catcher(class_of(error))) is not None:
        _unless(FALSE, error, catcher)
    _unwind(error, ())


def _catcher(error: type) -> Scope | None:
    catching = (scope for scope in scopes() if scope.classes())
    return next((scope for scope in catching if error is UnknownError or issubclass(error, scope.classes())), None)


def _unwind(error: Traced, through: Sequence[Scope]) -> NoReturn:
    if active := next((scope for scope in scopes() if isinstance(scope, Handling)), None):
        error = active.as_context_of(error)
    for scope in through:
        if isinstance(scope, Catching | Cleanup) and scope.differentiating != current().differentiating:
            raise Unsupported("a handler for an error inside a gradient")
        with scope.resumed(scope.outer):
            error = scope.pass_through(error)
    with inside(None):
        exits.throw(error)


def _unless(condition: Value, error: Traced, catcher: Scope) -> None:
    """Unless the condition holds, the error is raised. `catcher` is the first statement that acts on it."""
    trace = current()

    def handle() -> None:
        flow.branch(condition, lambda: None, lambda: _unwind(error, scopes()))

    def leave_to_python(reason: Unsupported) -> None:
        if isinstance(reason, _BrokenPromise) or (condition == FALSE and trace.region_depth == catcher.depth):
            raise reason
        what = f"a handler that Python must run, for {reason.what}, after the function has had a visible effect"
        trace.restarts[len(trace.sites)] = catcher.refusal(what, "move the statement out of the compiled function")
        message = f"an error must be handled in line {catcher.origin.line}"
        check(condition, NeedsPython, (), Apply(NeedsPython, [Constant(message)]))

    if _among_statements():
        flow.first_that_compiles(handle, leave_to_python)
    else:
        leave_to_python(Unsupported("an error in the middle of an operation on arrays"))
    trace.b.assume(condition)


def _among_statements() -> bool:
    """Whether ops go where the user's statements do, and not into some operation that is being built."""
    return builder().region is current().statements


def _matches(error: Traced, classes: ErrorClasses) -> Value:
    if class_of(error) is not UnknownError or BaseException in classes:
        return TRUE if issubclass(class_of(error), classes) else FALSE
    with inside(None):
        return value_of(python_calls.call_number(bool, error_helpers.is_error_of, error, classes))


def _may_raise(call: Op, site: sites.SiteInfo, cls: type) -> bool:
    """Given only numbers and arrays, a library raises its own and Python's errors, and not those of other packages."""
    if cls.__module__.partition(".")[0] in _LIBRARIES or issubclass(cls, Warning):
        return True
    return any(isinstance(leaf, abi.Object) for leaf in site.leaves)


def around(helper: Callable[..., object], call: Op, template: sites.Template, detail: object) -> sites.Template:
    """A template that has a helper build the call's own."""
    return Apply(helper, [Constant(template), Constant(detail), *map(Payload, range(len(call.operands)))])


def _steps(sequence: Sequence[Op]) -> float:
    """How many times the innermost bodies of loops may run, before any error."""

    def fails(region: Region) -> bool:
        return any(op.kind is ops.CHECK and op.operands[0] == FALSE for op in region.ops[-1:])

    def steps(op: Op) -> float:
        counts = [static(count) for _, count in op.kind.trip_counts(op)]
        if op.kind is ops.LOOP or None in counts:
            return math.inf
        inner = sum(_steps(region.ops) for region in op.regions if op.kind is not ops.IF or not fails(region))
        return math.prod(max(count or 0, 1) for count in counts) * max(inner, 1) if counts else inner

    return sum(steps(op) for op in sequence if op.regions and op.kind is not ops.VIEW)
