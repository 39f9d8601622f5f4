"""The compile budget. It counts the IR values and statements that tracing goes through, and never reads a clock."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from jitcore.ir.location import Origin
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import now

# Work, in units of about a twentieth of a millisecond:
STATEMENT = 3  # of tracing one, beside that of its values
PER_NODE = 5  # that each node of the function's own file is allowed, so that long source is no obstacle
EFFORT = 15_000  # that a whole function is allowed beyond that, over all its attempts
MAX_REPEATED = 5000  # in one program, on further copies of the same source
FREE_COPIES = 4
_AROUND_EXEMPT = 4  # this fraction of the work that is exempt may be spent beside it, such as on a gradient's update
MAX_APART = 256  # arrays, or elements of one, that a single operation may handle with code for each
_ENTRIES = 16  # of a dict, that take one unit to go through


class OverBudget(Unsupported):
    """Compiling this code would take far longer than the size of its source warrants, so Python should run it."""


class Budget:
    """Bounds one trace. `limit` is for all its attempts together."""

    def __init__(self, limit: int) -> None:
        self._limit, self._start, self._statements = limit, now(), 0
        self._file: str | None = None
        self._seen: set[ast.stmt] = set()
        # What each statement of the outermost function has taken, with all that it calls, and the one in progress:
        self._efforts: Counter[Origin] = Counter()
        self._statement: Origin | None = None
        self._before_statement = 0
        self.restart()

    def restart(self) -> None:
        self._copies, self._repeated, self._exempt = 1, 0, 0
        self._repeating_since: int | None = None
        self._outermost: Origin | None = None

    @property
    def spent(self) -> int:
        return now() - self._start + STATEMENT * self._statements

    @property
    def spent_on_statement(self) -> int:
        """The work spent on the outermost function's latest statement, or on the one that has been blamed."""
        return self.spent - self._before_statement

    def _begin_statement(self, origin: Origin) -> None:
        if self._statement is not None:
            self._efforts[self._statement] += self.spent_on_statement
        self._statement, self._before_statement = origin, self.spent

    def count_statement(self, node: ast.stmt, file: str, origin: Origin) -> None:
        self._statements, self._file = self._statements + 1, self._file or file
        if origin.caller is None:
            self._begin_statement(origin)
        if file == self._file and node not in self._seen:
            self._seen.add(node)
            parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
            self._limit += PER_NODE * sum(1 for part in parts for _ in ast.walk(part))
        self.require(0)

    def count_entries(self, count: int) -> None:
        """Going through a dict's entries makes no values, and an unrolled loop over the dict does it for each one."""
        self._start -= count // _ENTRIES

    def require(self, foreseen: int) -> None:
        """`foreseen` is the work that the innermost repetition has yet to do."""
        spent, since, earned = self.spent, self._repeating_since, self._exempt // _AROUND_EXEMPT
        if since is not None and self._repeated + spent - since + foreseen > MAX_REPEATED + earned:
            what = "so many objects, unlike values or levels of recursion that compiling them would take too long"
            error = OverBudget(what, "keep the data in arrays")
            error.origin = self._outermost
            raise error
        if spent > self._limit + earned:
            error = OverBudget("more code, with all that it calls, than is worth compiling in one piece")
            error.origin = self._outermost or self._costliest_statement()
            raise error

    def _costliest_statement(self) -> Origin | None:
        """The statement that has cost most. The one at which the budget ran out may be a cheap one."""
        if self._statement is not None:
            self._begin_statement(self._statement)
            self._statement = max(self._efforts, key=self._efforts.__getitem__)
            self._before_statement -= self._efforts.pop(self._statement)
        return self._statement

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Exempt work that Python cannot take over. The program is then long in any case, so the limits grow."""
        start = now()
        try:
            yield
        finally:
            self._start += now() - start
            self._exempt += now() - start

    @contextmanager
    def repeating(self, copies: int, origin: Origin) -> Iterator[None]:
        """Charge what is traced inside as `copies` copies of one source: unrolling, recursion or a union's split."""
        outer = self._copies, self._repeating_since, self._outermost
        self._copies *= max(copies, 1)
        self._outermost = self._outermost or (origin if copies > 1 else None)
        if is_first := self._copies > FREE_COPIES and self._repeating_since is None:
            self._repeating_since = self.spent
        try:
            self.require(0)
            yield
        finally:
            self._repeated += self.spent - (self._repeating_since or 0) if is_first else 0
            self._copies, self._repeating_since, self._outermost = outer
