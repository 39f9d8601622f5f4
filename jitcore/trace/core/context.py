"""The trace in progress: the IR being built, the user's position, and the ways in which a program fails."""

from __future__ import annotations

import ast
import enum
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar, cast, overload

import numpy as np

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.location import Origin
from jitcore.ir.ops import Effects
from jitcore.ir.types import I64
from jitcore.ir.values import FALSE, TRUE, Value, Var, age
from jitcore.runtime.calling import abi, sites
from jitcore.runtime.calling.guards import Guard
from jitcore.trace.core import complex_warnings
from jitcore.trace.core.budget import Budget
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import Retrace, Unreachable, Unsupported
from jitcore.trace.core.slots import UNKNOWN_SITE, Container, Journal
from jitcore.trace.core.values import Opaque, Scalar, Static, Traced, is_static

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


# Errors in the user's program


def check(
    condition: Value, error: type, leaves: Iterable[abi.Leaf], template: sites.Template, payload: Sequence[Value] = ()
) -> None:
    """Unless the condition holds, the program raises what the template builds."""
    trace = current()
    condition = trace.b.decide(condition)
    if condition != TRUE:
        is_surprise = error is sites.NeedsPython and trace.budget is not None
        if is_surprise and trace.checkpoints and trace.needs_exit() and trace.checkpoints.exit_unless(condition):
            return
        site = trace.add_site(leaves, template)
        trace.surprises |= {site} if is_surprise else set()
        if trace.handlers is None or not trace.handlers.catch_check(condition, error, trace.sites[site], payload):
            trace.b.check(condition, *payload, site=site, error=error.__name__)
        if condition == FALSE and trace.b.region is trace.statements:
            raise Unreachable


def require(condition: Value, error: type[BaseException], message: str, *details: Value) -> None:
    """Unless the condition holds, the program raises `error(message.format(*details))`."""
    if condition != TRUE:
        leaves = [abi.PythonScalar(int) if x.type is I64 else abi.NumpyScalar(x.scalar.dtype) for x in details]
        args = [sites.Constant(error), sites.Constant(message), *map(sites.Payload, range(len(details)))]
        check(condition, error, leaves, sites.Apply(sites.make_error, args), details)


def fail(error: type[BaseException], message: str) -> NoReturn:
    """The program raises here, whenever it gets here."""
    check(FALSE, error, (), sites.Apply(error, [sites.Constant(message)]))
    raise Unreachable


def require_machine_number(condition: Value, what: str = "a Python int needs more than 64 bits") -> None:
    require(condition, sites.NeedsPython, what)


def evaluate(function: Callable[..., object], /, *args: object, **keywords: object) -> Any:
    """Call a pure function at compile time. If it raises, the program raises the same error when it gets here."""
    has_complex = any(isinstance(x, np.generic | np.ndarray) and x.dtype.kind == "c" for x in args)
    try:
        with np.errstate(all="ignore"), complex_warnings.postponed(current) if has_complex else nullcontext():
            result = function(*args, **keywords)
        if type(result) in (set, frozenset) or getattr(function, "__name__", None) == "__hash__":
            current().uses_hashes = True
        return result
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        kind = type(error)
        if (kind.__module__ != "builtins" and kind is not np.exceptions.AxisError) or isinstance(error, UnicodeError):
            # NumPy's private exception classes are rebuilt from their own arguments, whatever those are.
            check(FALSE, kind, (), sites.Apply(kind, [sites.Constant(arg) for arg in error.args]))
            raise Unreachable from None
        fail(kind, error.args[0] if kind is KeyError else str(error))


def shape_text(rank: int) -> str:
    """A format for a shape, to be filled with its extents."""
    return "({},)" if rank == 1 else "(" + ", ".join(["{}"] * rank) + ")"


# Values that must be known while tracing


def try_to_fix(value: Value, *, directly: bool = False) -> None:
    """Start again with the value as a constant, if guarding inputs by value and unrolling loops can make it one.

    With `directly` it must be a polynomial in them: `i` indexes a short list only in a short loop, but `i % 2` in any.
    """
    trace = current()
    fixed, unrolled, pending, seen = set(), set(), list(value.variables()), set[Var]()
    while pending:
        variable = pending.pop()
        if variable in seen:
            continue
        seen.add(variable)
        op = variable.owner
        if variable in trace.inputs.fixable:
            fixed.add(trace.inputs.fixable[variable])
        elif op in trace.loops and variable in op.body.args:
            key, count = trace.loops[op]
            unrolled.add(key)
            pending += count.variables()
        elif directly and variable in value.variables():
            return
        elif op is not None and op.kind.effects == Effects.NONE and not op.regions:
            pending += op.uses()
        elif op is not None and op.kind is ops.IF:
            pending += [x for value in (*op.operands, *sources(variable)) for x in value.variables()]
        else:
            return
    if not (fixed <= trace.hints.fixed and unrolled <= trace.hints.unrolled):
        trace.hints.fixed |= fixed
        trace.hints.unrolled |= unrolled
        raise Retrace


@overload
def static_value(x: tuple[Traced, ...], what: str) -> tuple[Static, ...]: ...
@overload
def static_value(x: Traced, what: str) -> Static: ...
def static_value(x: Traced, what: str) -> Static:
    """`x` as a real value, because it decides the program's structure. Lists become tuples."""
    if isinstance(x, tuple | list):
        return tuple(static_value(item, what) for item in x)
    if isinstance(x, Scalar | Opaque):
        try_to_fix(x.value)
    if not is_static(x):
        raise Unsupported(f"{what} that is computed at run time", "pass it in as a plain Python value")
    return cast(Static, x)
