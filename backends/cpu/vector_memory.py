"""Loads and stores of whole vectors. None of them touches an element outside the active lanes' span."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.target import Target
from jitcore.toolchain.types import BOOL, I64, PTR, VOID, Type, of

_MAX_SHUFFLED_STRIDE = 4


class Active(NamedTuple):
    """The lanes that count, where not all do. At least one does. `leading` is set if they are the first so many."""

    mask: Val
    leading: Val | None = None


def iota(fn: Function, lanes: int) -> Val:
    return Val(fn, I64.with_lanes(lanes), f"<{', '.join(f'i64 {k}' for k in range(lanes))}>")


def _has_masked_moves(type: Type, target: Target) -> bool:
    return target.vector_bits == 512 or (type.bits >= 32 and target.has("avx2"))


def load(pointer: Val, type: Type, stride: Val, active: Active | None, target: Target) -> Val:
    """The elements at `pointer`, `stride` elements apart."""
    fn, step, lanes = pointer.fn, stride.known_integer(), type.lanes
    if step == 1 and active is None:
        return pointer.load(type)
    if step == 0:
        return pointer.load(type.element).splat(lanes)
    if step == 1 and active and _has_masked_moves(type, target):
        loaded = fn.call(f"llvm.masked.load.{type.suffix}.p0", type, pointer, active.mask, fn.const(type, 0))
        # Without this, LLVM 22 merges the load into a later `select` on its mask, even past a store to the same
        # memory: https://github.com/llvm/llvm-project/issues/215453
        return fn.emit(type, f"freeze {loaded}")
    if active is not None:
        buffer = fn.stack(type.text, 64)
        buffer.store(fn.const(type, 0))
        _copy_lanes(buffer, fn.const(I64, 1), pointer, stride, type, active)
        return buffer.load(type)
    if step == -1:
        return pointer.at(1 - lanes, type.element).load(type).shuffle(range(lanes)[::-1])
    if step is not None and 1 < step <= _MAX_SHUFFLED_STRIDE:
        return pointer.load(type.with_lanes((lanes - 1) * step + 1)).shuffle(range(0, lanes * step, step))
    vector = fn.poison(type)
    for k in range(lanes):
        vector = vector.insert(k, pointer.at(stride * k, type.element).load(type.element))
    return vector


def store(pointer: Val, vector: Val, stride: Val, active: Active | None, target: Target) -> None:
    fn, step, type = pointer.fn, stride.known_integer(), vector.type
    if step == 1 and active is None:
        pointer.store(vector)
    elif step == 1 and active and _has_masked_moves(type, target):
        # LLVM 22 merges a truncation into the store. If it then finds that only one lane is active, it writes the
        # whole wide element: https://github.com/llvm/llvm-project/pull/179853
        may_truncate = type.kind != "f" and type.bits < 64 and target.has("avx512f")
        mask = _opaque(active.mask) if may_truncate else active.mask
        fn.call(f"llvm.masked.store.{type.suffix}.p0", VOID, vector, pointer, mask)
    elif active is not None:
        buffer = fn.stack(type.text, 64)
        buffer.store(vector)
        _copy_lanes(pointer, stride, buffer, fn.const(I64, 1), type, active)
    elif step == -1:
        pointer.at(1 - type.lanes, type.element).store(vector.shuffle(range(type.lanes)[::-1]))
    else:
        for k in range(type.lanes):
            pointer.at(stride * k, type.element).store(vector.lane(k))


def _opaque(mask: Val) -> Val:
    """The same mask, of which LLVM knows nothing."""
    bits = lane_bits(mask)
    word = bits.to(of("u", max(64, mask.type.lanes), 1))
    reloaded = _reload(_spill(word, 8), word.type).to(bits.type)
    return mask.fn.emit(mask.type, f"bitcast {reloaded} to {mask.type.text}")


def _spill(value: Val, align: int) -> Val:
    """A stack slot that holds the value. The store and `_reload` are volatile, so LLVM cannot forward it."""
    slot = value.fn.stack(value.type.text, align)
    value.fn.do(f"store volatile {value}, {slot}")
    return slot


def _reload(slot: Val, type: Type) -> Val:
    return slot.fn.emit(type, f"load volatile {type.text}, {slot}")


def interleave(vectors: Sequence[Val]) -> Val:
    """Of two to four vectors: lane 0 of each, then lane 1 of each, and so on."""
    count, lanes = len(vectors), vectors[0].type.lanes
    first, second, *rest = vectors
    if rest:
        first, second = first.shuffle(range(2 * lanes), second), rest[0].shuffle(range(2 * lanes), rest[-1])
    return first.shuffle([k // count + lanes * (k % count) for k in range(count * lanes)], second)


def gather(pointer: Val, type: Type, offsets: Val, active: Active | None, target: Target) -> Val:
    """Lanes that are not active read the array's first element, which exists because some lane is."""
    fn = pointer.fn
    offsets = offsets if active is None else active.mask.select(offsets, 0)
    if target.has("avx512f"):
        pointers, every = pointer.at(offsets, type.element), fn.const(type.like(BOOL), True)
        return fn.call(
            f"llvm.masked.gather.{type.suffix}.{pointers.type.suffix}", type, pointers, every, fn.poison(type)
        )
    vector = fn.poison(type)
    for k, offset in enumerate(_each_lane(offsets)):
        vector = vector.insert(k, pointer.at(offset, type.element).load(type.element))
    return vector


def load_pairs(pointer: Val, type: Type) -> list[Val]:
    """Load consecutive pairs of elements, as a vector of their first elements and one of their second."""
    return _deinterleave(pointer.load(type), pointer.at(type.lanes, type.element).load(type))


def gather_pairs(pointer: Val, type: Type, offsets: Val, active: Active | None) -> list[Val]:
    """Like `load_pairs`, for the pairs at these offsets."""
    offsets = offsets if active is None else active.mask.select(offsets, 0)
    return _transpose([pointer.at(offset, type.element).load(type.with_lanes(2)) for offset in _each_lane(offsets)])


def load_pieces(pointer: Val, type: Type, stride: Val, count: int, leading: Val | None) -> list[Val]:
    """Load so many adjacent elements for each lane, as a vector for each. Lanes past the `leading` repeat the last."""
    rows = (k if leading is None or k == 0 else (leading - 1).intrinsic("smin", k) for k in range(type.lanes))
    return _transpose([pointer.at(stride * k, type.element).load(type.with_lanes(count)) for k in rows])


def _transpose(pieces: list[Val]) -> list[Val]:
    """From a piece for each lane to a vector for each of their elements. Both counts are powers of two."""
    count = pieces[0].type.lanes
    while len(pieces) > count:
        pieces = [a.shuffle(range(2 * a.type.lanes), b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    for _ in range(count.bit_length() - 1):
        evens, odds = zip(*map(_deinterleave, pieces[::2], pieces[1::2]), strict=True)
        pieces = [*evens, *odds]
    return pieces


def _deinterleave(low: Val, high: Val) -> list[Val]:
    """The even and the odd elements. With one wide input, LLVM would sink the shuffle and double the arithmetic."""
    return [low.shuffle(range(k, 2 * low.type.lanes, 2), high) for k in (0, 1)]


def _each_lane(offsets: Val) -> Iterator[Val]:
    """Loading an offset is cheaper than extracting it from a register."""
    slot = _spill(offsets, 64)
    return (_reload(slot.at(k, I64), I64) for k in range(offsets.type.lanes))


def scatter(pointer: Val, vector: Val, offsets: Val, active: Active | None) -> None:
    fn, type = pointer.fn, vector.type
    pointers = pointer.at(offsets, type.element)
    if active is not None:
        pointers = active.mask.select(pointers, fn.stack(type.element.text).splat(type.lanes))
    for k in range(type.lanes):
        pointers.lane(k).store(vector.lane(k))


def lane_bits(mask: Val) -> Val:
    """Lane k of a mask as bit k of an integer."""
    bits = of("u", mask.type.lanes, 1)
    return mask.fn.emit(bits, f"bitcast {mask} to {bits}")


def first_lane(bits: Val) -> Val:
    return bits.fn.call(f"llvm.cttz.{bits.type.suffix}", bits.type, bits, bits.fn.const(BOOL, True)).to(I64)


def _copy_lanes(to: Val, to_stride: Val, source: Val, from_stride: Val, type: Type, active: Active) -> None:
    """Through a loop that all of a module's accesses share: unrolled, one test for each lane is slow to compile."""
    fn = to.fn
    if active.leading is not None and to_stride.known_integer() == from_stride.known_integer() == 1:
        fn.call("memcpy", PTR, to, source, active.leading * (type.bits // 8))
        return
    bits = lane_bits(active.mask).to(of("u", max(64, type.lanes), 1))
    element, name = of("u", type.bits, 1), f"copy_lanes.{type.bits}.{bits.type.bits}"
    if name not in fn.module.functions:
        helper = fn.module.define(name, VOID, [PTR, I64, PTR, I64, bits.type], attributes="noinline")
        out, out_stride, values, stride, selected = helper.args
        remaining = helper.variable(selected)
        with helper.loop() as continue_if:
            lanes = remaining.get()
            continue_if(lanes.ne(0))
            k = first_lane(lanes)
            out.at(k * out_stride, element).store(values.at(k * stride, element).load(element))
            remaining.set(lanes & (lanes - 1))
        helper.ret()
    fn.call(name, VOID, to, to_stride, source, from_stride, bits)
