"""The trace in progress: the IR being built, the user's position, and what has been learnt so far."""

from __future__ import annotations

import ast
import enum
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.location import Origin
from jitcore.ir.values import Value, age
from jitcore.runtime.calling import abi, sites
from jitcore.runtime.calling.guards import Guard
from jitcore.trace.core import complex_warnings
from jitcore.trace.core.budget import MAX_APART, Budget, OverBudget
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import UNKNOWN_SITE, Container, Journal

if TYPE_CHECKING:
    from jitcore.trace.boundary.inputs import Inputs
    from jitcore.trace.interpreter.frames import Frame

Built = TypeVar("Built")

FIRST_ID = -(2**40)  # parameters are older than every op, whenever they are discovered


class Operands(enum.Enum):
    PLAIN = enum.auto()  # Python's own numbers, strings and containers
    TEXT = enum.auto()  # a string whose code points are read
    KEY, TEXT_KEY = enum.auto(), enum.auto()  # of a dict or a set, which is hashed at run time
    LABELLED = enum.auto()  # an element of a Series or a DataFrame


class Position:
    """Where one inlined function has got to."""

    def __init__(self, file: str, function: str, line: int, caller: Origin | None) -> None:
        self.file, self.function, self.line, self.caller = file, function, line, caller
        self.node: ast.expr | ast.stmt | None = None
        self.may_overflow = True  # whether the function's ints can outgrow 64 bits

    def origin(self, op: str) -> Origin:
        node = self.node
        if node is None:
            return Origin(op, self.file, self.line, self.function, None, self.caller)
        span = (node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Origin(op, self.file, node.lineno, self.function, span, self.caller)


class InModel(Position):
    """Whatever the model of a library function does happens at the user's call to it."""

    def origin(self, op: str) -> Origin:
        return super().origin(op) if self.caller is None else self.caller._replace(op=op)


class ErrorHandlers(Protocol):
    """The `try` and `with` statements around the code that is being traced."""

    def catch_check(self, condition: Value, error: type, site: sites.SiteInfo, payload: Sequence[Value]) -> bool:
        """Build what happens unless the condition holds. False means that the error just ends the program."""

    def catch_call(self, call: Op) -> None:
        """Build what must precede a call to Python so that its errors are handled. It may give the call a new site."""

    def flushing(self) -> AbstractContextManager[None]:
        """The context for a flush. Inside it, what a cleanup has published in advance is withdrawn."""


class Deoptimiser(Protocol):
    """Builds the exits at which Python takes over in the middle of a call."""

    def note(self, op: Op) -> None:
        """Observe an op as it is appended."""

    def exit_unless(self, condition: Value) -> bool:
        """False means that there can be no exit here."""


class _Builder(complex_warnings.WarningBuilder):
    def append(self, op: Op) -> Op:
        if checkpoints := self._trace().checkpoints:
            checkpoints.note(op)
        return super().append(op)


class Trace:
    """The state of one attempt at tracing. A `budget` means that Python can take over what does not compile."""

    inputs: Inputs
    function: object = None  # the one that is being compiled

    def __init__(self, position: Position, hints: Hints, budget: Budget | None) -> None:
        self.body, self.budget = Region(), budget
        self.b: Builder = _Builder(self.body, (position.origin("call"),), lambda: self)
        self.position, self.hints = position, hints
        self.journal = Journal()
        self.sites: list[sites.SiteInfo] = []
        self.statements = self.body  # the innermost region that holds the user's statements
        self.region_depth = self.loop_depth = 0
        self.differentiating = False  # inside a function whose gradient is taken
        self.handlers: ErrorHandlers | None = None
        self.restarts: dict[int, Unsupported] = {}  # sites that leave a handler to Python, each with why
        self.surprises: set[int] = set()  # the sites at which Python must be able to take over
        self.checkpoints: Deoptimiser | None = None
        self.uses_hashes = False  # as in the order of a set. Those of strings differ from one process to the next.
        self.searches_tables = False  # whether it looks for keys in a dict or a set, and does not only add them
        self.has_merged_nan = False  # whether `np.nan` has lost its identity among other floats
        self.executed = 0  # statements
        self.unrolled = 0  # iterations
        self.operands: dict[Origin, Operands] = {}  # for the operations that are not NumPy's
        self.loops: dict[Op, tuple[Hashable, Value]] = {}  # the open loops that could be unrolled: key and trip count
        self.calls: list[Frame] = []  # of the inlined functions that have not returned
        # Where an array's layout decides values (with None), or whether the second array is a view of it or a copy.
        self.layout_uses: list[tuple[Value, Value | None]] = []
        self.loop_types: dict[Hashable, Any] = {}  # what each loop carried when it was last traced
        self.entry = Region()  # runs before the body
        self._at_entry: dict[Hashable, Any] = {}
        self._entry_ids = itertools.count(FIRST_ID // 2)
        self._changed: set[Hashable] = set()  # the allocation sites of containers that are changed somewhere
        self._frozen: dict[Hashable, Origin] = {}  # the sites of copied containers, and where each was first copied
        self._named = False

    def needs_exit(self) -> bool:
        """Whether a surprise in the present operation is known to come too late for the call to start again."""
        return self.b.loc[0] in self.hints.late

    def note_operands(self, kind: Operands) -> None:
        """Record what kind of operands the user's present operation has, for the cost model."""
        self.operands.setdefault(self.position.origin(""), kind)

    def repeating(self, copies: int) -> AbstractContextManager[None]:
        """Charge what is traced inside to the budget as so many copies of the same source."""
        return self.budget.repeating(copies, self.position.origin("")) if self.budget else nullcontext()

    def require_few(self, count: int, limit: int = MAX_APART) -> None:
        """The present operation is about to make code for each of `count` items."""
        if self.budget and count > limit:
            raise OverBudget(
                "a sequence so long that code for each item would take too long to compile", "use an array"
            )

    def at_entry(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """What `build` gives, computed once when the call starts. It may use only values whose ids are negative."""
        if key not in self._at_entry:
            outer, region = self.b, Region()
            self.b = Builder(region, outer.loc)
            try:
                self._at_entry[key] = build()
            finally:
                self.b = outer
            for variable in sorted((v for op in region.walk() for v in op.definitions()), key=age):
                variable.id = next(self._entry_ids)
            self.entry.ops += region.ops
        result: Built = self._at_entry[key]
        return result

    def freeze(self, container: Container) -> None:
        """A copy now stands for the container, which is right only if nothing changes either of them."""
        container.allocation_sites = container.allocation_sites or UNKNOWN_SITE
        self._frozen = dict.fromkeys(container.allocation_sites, self.position.origin("")) | self._frozen
        self._check_frozen(container)

    def note_change(self, container: Container) -> None:
        self._changed |= container.allocation_sites
        self._check_frozen(container)

    def _check_frozen(self, container: Container) -> None:
        """The copy is blamed, and not the change: once Python has made the list, loops can change its objects."""
        if places := container.allocation_sites & self._changed & self._frozen.keys():
            name = container.cls.__name__
            what = f"keeping a changing {name} in a growing list, or under two names in a loop or a recursion"
            error = Unsupported(what, f"make each {name} in one step, or pass in a list of them")
            error.origin = next(origin for place, origin in self._frozen.items() if place in places)
            raise error

    @contextmanager
    def operation(self, name: str) -> Iterator[None]:
        """Locate new ops at the user's operation. Inside one, the pieces of a decomposition keep its name."""
        if self._named:
            yield
            return
        outer, self._named = self.b.loc, True
        self.b.loc = (self.position.origin(name),)
        try:
            yield
        finally:
            self.b.loc, self._named = outer, False

    @contextmanager
    def user_code(self, position: Position) -> Iterator[None]:
        outer = self.position, self._named, self.b.loc
        self.position, self._named, node = position, False, position.node
        try:
            yield
        except Unsupported as error:
            error.origin = error.origin or position.origin("")
            raise
        finally:
            self.position, self._named, self.b.loc = outer
            position.node = node

    def add_site(self, leaves: Iterable[abi.Leaf], template: sites.Template, guards: Iterable[Guard] = ()) -> int:
        self.sites.append(sites.SiteInfo(self.b.loc[0], tuple(leaves), template, tuple(guards)))
        return len(self.sites) - 1


_current: ContextVar[Trace] = ContextVar("trace")
current = _current.get


def builder() -> Builder:
    return current().b


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)
