"""The CPU arrays of PyTorch and JAX, which come in as views of their memory, and go out as the same kind."""

from __future__ import annotations

import sys
import weakref
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.routes.writes import CopiedContainers, written_paths
from jitcore.runtime import entry, tensors
from jitcore.runtime.calling import abi, bulk, guards
from jitcore.utils import pytrees

# The arrays that a program writes, and those that outlast it. It may keep any array if it can store into an object.
_Effects = tuple[list[guards.Path], list[guards.Path] | None]
_known_effects: weakref.WeakKeyDictionary[entry.Variant, _Effects] = weakref.WeakKeyDictionary()


def is_cpu_tensor(x: Any) -> bool:
    return _is_torch(x) or _is_jax(x)


def as_numpy(tree: Any, passed: pytrees.Replacements) -> Any:
    return pytrees.replace(tree, _to_numpy, passed)


class Call:
    """One call on tensors. Its arrays and NumPy scalars come back as tensors like `model`."""

    def __init__(self, model: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.model = model
        self.passed: pytrees.Replacements = {}
        self.args, self.keywords = as_numpy((args, keywords), self.passed)
        self.tensors = [(old, new) for old, new in self.passed.values() if _is_torch(old)]
        self.written: list[NDArray[Any]] = []
        self.kept: list[NDArray[Any]] | None = None  # the arrays that outlast the call, if they are known
        for lazy in (old for old, _ in self.tensors if _is_lazy(old)):
            sharing = [new for old, new in self.tensors if _storage(old) == _storage(lazy)]
            for array in sharing if len(sharing) > 1 else ():
                array.flags.writeable = False  # one of them is a copy, which would not see the others' writes

    def run(self, dispatcher: Dispatcher) -> Any:
        containers = CopiedContainers(self.passed.values())
        originals = {id(new): (new, old) for old, new in self.passed.values()}
        try:
            result = self._run_compiled(dispatcher)
            result = self._run_watched(dispatcher) if result is entry.MISS else result
            return pytrees.replace(result, self._to_tensor, originals)
        finally:
            for tensor, array in self.tensors:
                if any(guards.overlap(array, x) for x in self.written):
                    tensor.detach().copy_(_to_torch(array)) if _is_lazy(tensor) else tensors.note_write(tensor)
            containers.write_back(lambda x: x if np.isscalar(x) else self._to_tensor(x), originals)

    def _run_compiled(self, dispatcher: Dispatcher) -> Any:
        """With a program that there is already. Its guards say what it writes and what it can reach."""
        flat = [*self.args, *self.keywords.values()]
        for variant in () if dispatcher.entry.diversion else dispatcher.variants[::-1]:
            if variant.is_python or _has_long_list_of_arrays(variant) or not self._expect(variant, flat):
                continue
            if (result := variant.call(*self.args, **self.keywords)) is not entry.MISS:
                return result
        self.written, self.kept = [], None
        return entry.MISS

    def _expect(self, variant: entry.Variant, flat: list[Any]) -> bool:
        """Note its effects beforehand, since it may move arrays about. False if it cannot be for this call."""
        written, kept = _effects(variant)
        try:
            self.written = [guards.follow(path, flat) for path in written]
            self.kept = None if kept is None else [guards.follow(path, flat) for path in kept]
        except Exception:  # as its guards would fail
            return False
        return True

    def _run_watched(self, dispatcher: Dispatcher) -> Any:
        """Nothing says what Python code writes, so the tensors are compared afterwards."""
        before = [_checksum(array) for _, array in self.tensors]
        try:
            return dispatcher.entry.call(*self.args, **self.keywords)
        finally:
            self.written = [x for (_, x), old in zip(self.tensors, before, strict=True) if _checksum(x) != old]

    def _to_tensor(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biufc":
            return x
        array = np.asarray(x)
        if not _is_torch(self.model):
            # JAX may use the memory as it is, or copy it later, and takes it never to change.
            may_change = self.kept is None or any(y.flags.writeable and guards.overlap(array, y) for y in self.kept)
            return sys.modules["jax"].device_put(x.copy() if may_change else x, next(iter(self.model.devices())))
        for tensor, view in self.tensors if array.flags.writeable else ():
            is_within = guards.overlap(array, view) and not _is_lazy(tensor)
            if is_within and (known := tensors.view_of(tensor, array, array.ctypes.data)) is not None:
                return known
        return _to_torch(array)


def _effects(variant: entry.Variant) -> _Effects:
    if variant not in _known_effects:
        reads = [x for x in variant.guards if isinstance(x, guards.Read)]
        can_store = any(isinstance(x.leaf, abi.Object) for x in reads)
        arrays = [x.path for x in reads if isinstance(x.leaf, abi.Array) and not isinstance(x.path, guards.Converted)]
        _known_effects[variant] = written_paths(variant.guards), None if can_store else arrays
    return _known_effects[variant]


def _has_long_list_of_arrays(variant: entry.Variant) -> bool:
    """No guard says which of those the program writes."""
    return any(getattr(getattr(x, "path", None), "convert", None) is bulk.array_words for x in variant.guards)


def _checksum(array: NDArray[Any]) -> int:
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return zlib.crc32(np.ravel(distinct, "K").view(np.uint8).data)


def _is_torch(x: Any) -> bool:
    cls: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(x, cls) and bool(x.is_cpu)


def _is_lazy(tensor: Any) -> bool:
    """Whether it is a view that conjugates or negates. NumPy has none, so the function gets a copy."""
    return bool(tensor.is_conj() or tensor.is_neg())


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _is_jax(x: Any) -> bool:
    """A tracer of JAX's passes for an array, but has no memory."""
    jax: Any = sys.modules.get("jax")
    cls: Any = getattr(jax, "Array", ())
    if not isinstance(x, cls) or isinstance(x, jax.core.Tracer):
        return False
    return all(device.platform == "cpu" for device in x.devices())


def _to_numpy(x: Any) -> Any:
    if not _is_torch(x):
        return np.asarray(x) if _is_jax(x) else x
    tensors.address_of_plain(x)
    return x.detach().resolve_conj().resolve_neg().numpy()


def _to_torch(array: NDArray[Any]) -> Any:
    fits = array.flags.writeable and min(array.strides, default=0) >= 0  # a tensor is never read-only or reversed
    return sys.modules["torch"].from_numpy(array if fits else array.copy())
