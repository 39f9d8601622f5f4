"""How a kernel walks through memory: along which loops, how wide its accesses can be, and what it never changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, sources
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops import Access, gpu
from jitcore.ir.ops.control import Flow
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.ops.memory import address
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.types import I64
from jitcore.ir.values import ONE, Value, Var, is_dense, is_multiple
from jitcore.passes.analysis.dependence import written_by
from jitcore.passes.analysis.loops import counter, defined_in
from jitcore.passes.gpu.mapping._launches import Space

_MAX_WIDTH = 4  # each element of a pack is a copy of the body


def offset_of(access: Access) -> Value:
    return address(access.array, access.at or ())


def slope(access: Access, loop: Op) -> Value | None:
    """The distance between the elements of successive iterations, where the address is linear in the counter."""
    return offset_of(access).slope(counter(loop))


def varies_with(access: Access, loop: Op) -> bool:
    return counter(loop) in offset_of(access).variables()


def runs_along(access: Access, loop: Op) -> bool:
    return slope(access, loop) in (ONE, -ONE)


def runs_across(inner: Op, outer: Op) -> bool:
    """Whether neighbouring iterations of `outer` walk side by side in `inner`, as down the columns of a matrix."""
    loops = [op for op in inner.walk() if op.kind is ops.FORALL]
    return any(runs_along(a, outer) and any(varies_with(a, loop) for loop in loops) for a in accesses_in([inner]))


def is_straight(region: Region) -> bool:
    """Whether it only loads, computes and stores, so that it can run for a point whose results are thrown away."""
    return all(isinstance(op.kind, Pure) or op.kind.moves_element for op in region.ops)


def weight(region: Region) -> int:
    """About how many instructions one copy of it is."""
    return sum(op.kind.cost for op in region.walk())


def widest_element(sequence: Iterable[Op]) -> int:
    return max((access.array.array.element.dtype.itemsize for access in accesses_in(sequence)), default=1)


class Memory:
    """Answers for the arrays of one nest.

    The runtime aligns every buffer that it places on the device. The function's attribute `misaligned` says that
    some argument which was there already is not.
    """

    def __init__(self, function: Function, aliases: Aliases, nest: Op) -> None:
        self.aliases = aliases
        self._written, self._inside = written_by([nest]), defined_in(nest)
        params = function.body.args
        overlapping = {params[k] for pair in function.attrs.get("overlaps", ()) for k in pair}
        self._placed = set() if function.attrs.get("misaligned") else set(params) - overlapping

    def is_constant(self, array: Value) -> bool:
        return not any(self.aliases.may_alias(array, written) for written in self._written)

    def is_aligned(self, array: Value) -> bool:
        pending, seen = [array], set[Value]()
        while pending:
            if (x := pending.pop()) in seen:
                continue
            seen.add(x)
            assert isinstance(x, Var)
            if x.owner is None:
                if x not in self._placed or not is_dense(x.array):
                    return False
            elif isinstance(x.owner.kind, Flow):
                pending += sources(x)
            elif x.owner.kind is ops.REINTERPRET:
                pending.append(x.owner.operands[0])
            elif x.owner.kind not in (ops.ALLOC, ops.MATMUL) or x in self._inside:
                return False
        return True

    def pack_at(self, array: Value, offset: Value, wanted: set[Value]) -> int:
        """How many of the wanted elements one access at this offset can take."""
        element = array.array.element
        width = 1 if element.kind == "c" else min(gpu.PACK_BYTES // element.dtype.itemsize, _MAX_WIDTH)
        while width > 1 and not (is_multiple(offset, width) and all(offset + k in wanted for k in range(1, width))):
            width //= 2
        return width if width > 1 and self.is_aligned(array) else 1

    def width(self, loops: Sequence[Op]) -> int:
        """How many neighbouring points a thread should take: one, unless all that streams can then be packed."""
        body = loops[-1].body.ops
        accesses = list(accesses_in(op for op in body if op.kind.is_loop and runs_across(op, loops[-1])))
        streams = [
            access
            for access in accesses or accesses_in(body)
            if access.array not in self._inside
            and (access.writes or (runs_along(access, loops[-1]) and all(varies_with(access, x) for x in loops)))
        ]
        sizes = [access.array.array.element.dtype.itemsize for access in streams]
        width = min(gpu.PACK_BYTES // max(sizes, default=gpu.PACK_BYTES), _MAX_WIDTH)
        points = Space(Rewriter(), loops).pack(Var(I64), width)
        for access in streams:
            offsets = [offset_of(access).substitute(point) for point in points]
            if self.pack_at(access.array, offsets[0], set(offsets)) < width:
                return 1
        return width
