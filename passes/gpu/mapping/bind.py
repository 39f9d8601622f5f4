"""The GPU's own verbs, which bind a nest to blocks and threads. Each makes it one launch."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops import gpu
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value, byte_size, static
from jitcore.passes.analysis.loops import chain, counter, trip_count
from jitcore.passes.gpu.mapping._access_patterns import Memory
from jitcore.passes.gpu.mapping._flat import map_points
from jitcore.passes.gpu.mapping._launches import MAX_BLOCKS, launch, rounded_up
from jitcore.passes.gpu.mapping._row_groups import fit_rows, map_rows
from jitcore.passes.gpu.mapping._stages import has_unknown_length, stages_of
from jitcore.passes.gpu.mapping._tiled_product import find_product, map_product
from jitcore.passes.gpu.mapping._tiled_transpose import find_transpose, map_tiles
from jitcore.passes.gpu.mapping._warp_scan import is_scan
from jitcore.passes.schedule.names import name_of
from jitcore.passes.schedule.perfect_nest import PerfectNest
from jitcore.passes.schedule.transform import (
    Edit,
    Illegal,
    Scope,
    Transform,
    by_verb,
    iterations,
    require_between,
    require_independent,
)

_MAX_THREADS = 1024  # in a block
_MAX_FRAME = 512  # bytes of one array that a thread keeps to itself
_MAX_POINTS = 16  # that one thread takes, each a copy of the body


def large_scratch(nest: Op) -> list[Op]:
    """The allocations that do not fit a thread's frame."""
    return [op for op in nest.walk() if op.kind is ops.ALLOC and "stack" not in op.attrs and not _fits_frame(op)]


def _fits_frame(alloc: Op) -> bool:
    type = alloc.result.array
    size = static(byte_size(type))
    return size is not None and size <= _MAX_FRAME


def obstacle_to_sharing(nest: Op, memory: Memory) -> str | None:
    """Why several threads cannot work on one row of the nest, if they cannot."""
    stages = list(stages_of(chain(nest)[-1].body))
    if not stages:
        return "there is no loop inside that they could share"
    if any(alloc in stage.walk() for stage in stages for alloc in large_scratch(nest)):
        return "each iteration of a loop inside needs a large scratch array"
    if _error_could_spread(nest, memory):
        return "one of them may raise, and leave undone what the others need"
    return None


def _error_could_spread(nest: Op, memory: Memory) -> bool:
    """A thread that fails a check stops. Its group must not go on to compute addresses from what it left undone."""
    inner = list(nest.walk())
    if not any(op.kind is ops.CHECK for op in inner):
        return False
    integers = {x for op in inner if op.kind is ops.FORALL for x in op.results if x.scalar.kind not in "fc"}
    operands = [x for op in inner for x in (op.operands[1:] if op.kind is ops.STORE else op.operands)]
    operands += [x for op in inner if op.kind is not ops.FORALL for region in op.regions for x in region.yields]
    uses = (variable for x in operands for variable in x.variables())
    rereads = any(not access.writes and not memory.is_constant(access.array) for access in accesses_in([nest]))
    return rereads or not integers.isdisjoint(uses)


class _Launch(Transform):
    """`loops` are the perfect nest that starts at the step's first loop."""

    reshapes = False

    def __init__(self, scope: Scope, nest: Op) -> None:
        attrs = scope.kernel.attrs
        if "host" in attrs:
            raise Illegal(f"the kernel runs on the host: {attrs['host']}")
        if nest not in scope.kernel.body.ops or nest.results:
            raise Illegal(f"{name_of(nest)} must be an outermost loop, and not one that reduces")
        self.nest, self.loops, self.memory = nest, chain(nest), Memory(scope.function, scope.aliases, nest)

    def require_small_scratch(self) -> None:
        if large_scratch(self.nest):
            raise Illegal("each thread would need a large scratch array, which only `bind_rows` provides")

    def rewrite(self) -> dict[Op, Edit]:
        for op in self.nest.walk():
            if op.kind is ops.ALLOC and _fits_frame(op):
                op.attrs["stack"] = True
        return {self.nest: self.edit}

    def edit(self, r: Rewriter) -> Sequence[Value]:
        self.build(r)
        return []

    def build(self, r: Rewriter) -> None:
        raise NotImplementedError


class Bind(_Launch):
    """A block for each iteration of the first loop, and a thread for each iteration of the second."""

    usage = "bind LOOP LOOP"

    def __init__(self, scope: Scope, blocks: Op, threads: Op) -> None:
        super().__init__(scope, blocks)
        self.require_small_scratch()
        require_independent(threads)
        self.pair, self.most = PerfectNest([blocks, threads], scope.aliases), interval(trip_count(threads))[1]
        if self.most > _MAX_THREADS:
            raise Illegal(f"{name_of(threads)} may have more than {_MAX_THREADS} iterations, so split it first")

    def build(self, r: Rewriter) -> None:
        b, (blocks, threads) = r.b, self.pair.loops
        start, stop = r.values(blocks.operands)

        count = b.apply("maximum", iterations(b, start, stop), 0)
        launched = b.apply("minimum", count, MAX_BLOCKS)

        def iteration(number: Value, thread: Value) -> None:
            r.mapping[counter(blocks)] = start + number
            first, end = self.pair.bounds(r, threads)
            r.mapping[counter(threads)] = first + thread
            b.branch(b.apply("less", thread, end - first), lambda: self.pair.body(r))

        def body(block: Value, thread: Value) -> None:
            if launched == count:
                iteration(block, thread)
            else:  # there may be more iterations than a launch has blocks
                rounds = rounded_up(b, count - block, MAX_BLOCKS)
                b.serial(0, rounds, lambda k: iteration(block + k * MAX_BLOCKS, thread))

        warps = max(-(-self.most // gpu.WARP), 1)
        launch(b, launched, warps * gpu.WARP, body, f"each thread takes one iteration of {name_of(threads)}")


class BindPoints(_Launch):
    """Each thread takes `depth` packs of `width` neighbouring points of the nest."""

    usage = "bind_points LOOP THREADS WIDTH DEPTH"

    def __init__(self, scope: Scope, nest: Op, threads: int, width: int, depth: int) -> None:
        super().__init__(scope, nest)
        self.require_small_scratch()
        if threads % gpu.WARP or not 0 < threads <= _MAX_THREADS:
            raise Illegal(f"the threads must be a multiple of {gpu.WARP}, up to {_MAX_THREADS}")
        if width not in (1, 2, 4):
            raise Illegal("the width must be 1, 2 or 4")
        require_between("depth", depth, 1, _MAX_POINTS // width)
        self.shape = threads, width, depth

    def build(self, r: Rewriter) -> None:
        map_points(r, self.memory, self.loops, *self.shape)


class BindRows(_Launch):
    """Each point of the nest is a row, whose threads share the loops inside it."""

    usage = "bind_rows LOOP THREADS"

    def __init__(self, scope: Scope, nest: Op, threads: int) -> None:
        super().__init__(scope, nest)
        if threads & (threads - 1) or not 0 < threads <= _MAX_THREADS:
            raise Illegal(f"the threads must be a power of two, up to {_MAX_THREADS}")
        if threads > 1 and (reason := obstacle_to_sharing(nest, self.memory)):
            raise Illegal(f"a row can have only one thread: {reason}")
        if threads not in (1, gpu.WARP) and any(map(is_scan, stages_of(self.loops[-1].body))):
            raise Illegal(f"a row with a scan must have 1 or {gpu.WARP} threads")
        self.threads = threads

    def build(self, r: Rewriter) -> None:
        map_rows(r, self.memory, self.loops, self.threads)


class FitRows(_Launch):
    """As `bind_rows`, with as many threads as suit a row. Its length picks them at run time."""

    usage = "fit_rows LOOP"

    def __init__(self, scope: Scope, nest: Op) -> None:
        super().__init__(scope, nest)
        if reason := obstacle_to_sharing(nest, self.memory):
            raise Illegal(f"a row can have only one thread: {reason}")
        if not has_unknown_length(self.loops):
            raise Illegal("it needs loops inside of unknown length, which is the same for every row")

    def build(self, r: Rewriter) -> None:
        fit_rows(r, self.memory, self.loops)


class BindTiles(_Launch):
    """Each block takes a square tile, and what that reads across rows goes through shared memory."""

    usage = "bind_tiles LOOP"

    def __init__(self, scope: Scope, nest: Op) -> None:
        super().__init__(scope, nest)
        if (transpose := find_transpose(self.memory, self.loops)) is None:
            raise Illegal("it needs a nest that only loads, computes and stores, and reads across long rows")
        self.transpose = transpose

    def build(self, r: Rewriter) -> None:
        map_tiles(r, self.memory, self.loops, self.transpose)


class BindProduct(_Launch):
    """Each block takes a square tile of a matrix product, and goes on with it to the rest of the nest's body."""

    usage = "bind_product LOOP"

    def __init__(self, scope: Scope, nest: Op) -> None:
        super().__init__(scope, nest)
        if (product := find_product(self.memory, self.loops)) is None:
            raise Illegal("it needs a nest that starts with a float32 matrix product, and has no other loop or branch")
        self.product = product

    def build(self, r: Rewriter) -> None:
        map_product(r, self.memory, self.loops, self.product)


GPU_VERBS = by_verb(Bind, BindPoints, BindProduct, BindRows, BindTiles, FitRows)
