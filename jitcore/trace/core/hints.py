"""Hints: what earlier attempts at a trace have learnt.

Some decisions must be made before the code that settles them is reached, such as how to represent a list when it is
made. The tracer guesses, and where the guess fails it records the right answer here and raises `Retrace`.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jitcore.ir.location import Origin
from jitcore.trace.core.signals import Unsupported

if TYPE_CHECKING:
    from jitcore.trace.boundary.places import Place, Reached, Watch
    from jitcore.trace.control.join_types import JoinType
    from jitcore.trace.source.definitions import Definition


@dataclass
class Hints:
    rewrite: Callable[[Definition], Definition] | None = None  # the argument of `trace`

    # What must be a constant
    fixed: set[Hashable] = field(default_factory=set)  # inputs that are guarded by value
    short: dict[Hashable, int] = field(default_factory=dict)  # int arguments that are specialised as extents are
    unrolled: set[Hashable] = field(default_factory=set)  # loops whose counter must be a constant

    # How the function's own objects are represented, by allocation site
    shared: set[Hashable] = field(default_factory=set)  # objects that may be handed to Python twice
    stored: dict[Hashable, JoinType] = field(default_factory=dict)  # lists that live in memory, with their items' type
    texts: set[Hashable] = field(default_factory=set)  # strings whose characters are read at run time
    scanned: set[Hashable] = field(default_factory=set)  # the caller's long strings whose code points are needed
    hashed_sets: set[Hashable] = field(default_factory=set)  # sets whose items are not all constants
    tables: set[Hashable] = field(default_factory=set)  # dicts whose keys are computed at run time
    keeps_nans: bool | None = None  # whether `np.nan` stays apart from other floats. False once that has failed.
    table_refused: Unsupported | None = None  # why those dicts could not be hash tables, if that was tried

    # How the caller's lists, dicts and frames are read and written
    read: set[Hashable] = field(default_factory=set)  # lists that are not only appended to
    growing: set[Hashable] = field(default_factory=set)  # lists that are read and then appended to
    itemized: set[Hashable] = field(default_factory=set)  # long lists that cannot be copied into arrays
    converted: dict[Hashable, Any] = field(default_factory=dict)  # the result of each copying step, by its path
    assigned: dict[Hashable, JoinType] = field(default_factory=dict)  # copied columns that need a wider type
    pools: list[Reached] = field(default_factory=list)  # objects that several copied collections have in common
    members: dict[int, Reached] = field(default_factory=dict)  # items of one that are also reached by themselves
    writes_through: bool = False  # whether an assignment to a copied item must reach Python at once
    copied_dicts: dict[int, tuple[Reached, Origin]] = field(default_factory=dict)  # each with its first use
    keyed: set[Hashable] = field(default_factory=set)  # copied dicts whose keys are looked at
    searched: set[Hashable] = field(default_factory=set)  # copied dicts in which keys are looked up
    written_columns: set[Hashable] = field(default_factory=set)  # columns of frames that are assigned to

    # Where other code runs, or Python takes over
    late: set[Origin] = field(default_factory=set)  # surprises that may follow a visible effect, and so need exits
    reread: dict[Hashable, Place] = field(default_factory=dict)  # outside values that are used after other code ran
    watched: dict[Hashable, Watch] = field(default_factory=dict)  # `while` loops that outside values can end
    resumes_inner_waits: bool = True  # whether Python can take over from an inner one whose collection has changed

    # How calls are traced
    # The first calls of recursive functions that are compiled once: each with None, or with why that failed.
    recursions: dict[Hashable, Unsupported | None] = field(default_factory=dict)
    # The library functions that are being traced into, with the hints from before, or None where that failed.
    library_only: dict[types.FunctionType, Hints | None] = field(default_factory=dict)
    expanded: set[Origin] = field(default_factory=set)  # library calls that need a derivative, and have no rule
    pullback_orders: dict[Origin, int] = field(default_factory=dict)  # how often each `vjp` is differentiated again
