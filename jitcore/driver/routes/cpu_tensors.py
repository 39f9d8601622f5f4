"""The CPU arrays of PyTorch and JAX, which come in as views of their memory, and go out as the same kind."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.utils import pytrees


def is_cpu_tensor(x: Any) -> bool:
    return _is_torch(x) or _is_jax(x)


def as_numpy(tree: Any, passed: pytrees.Replacements) -> Any:
    return pytrees.replace(tree, _to_numpy, passed)


def call(function: Callable[..., Any], model: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a NumPy function on tensors. Its arrays and NumPy scalars come back as tensors like `model`."""

    def to_tensor(x: Any) -> Any:
        if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biufc":
            return x
        if _is_torch(model):
            return _to_torch(np.asarray(x))
        return sys.modules["jax"].device_put(x, next(iter(model.devices())))

    passed: pytrees.Replacements = {}
    args, keywords = as_numpy((args, keywords), passed)
    originals = {id(new): (new, old) for old, new in passed.values()}
    try:
        return pytrees.replace(function(*args, **keywords), to_tensor, originals)
    finally:
        # The function was given copies of the lists and dicts that hold tensors, and may have changed them.
        for old, new in passed.values():
            if new is not old and isinstance(old, list | dict):
                contents = pytrees.replace(new.copy(), lambda x: x if np.isscalar(x) else to_tensor(x), originals)
                if any(a is not b for a, b in zip_longest(_parts(old), _parts(contents), fillvalue=old)):
                    old.clear()
                    (old.extend if isinstance(old, list) else old.update)(contents)


def _parts(container: list[Any] | dict[Any, Any]) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else container


def _is_torch(x: Any) -> bool:
    cls: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(x, cls) and bool(x.is_cpu)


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
    if x.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError("PyTorch cannot differentiate a jitted function: pass tensor.detach(), or use jitcore.grad")
    return x.detach().resolve_conj().resolve_neg().numpy()


def _to_torch(array: NDArray[Any]) -> Any:
    fits = array.flags.writeable and min(array.strides, default=0) >= 0  # a tensor is never read-only or reversed
    return sys.modules["torch"].from_numpy(array if fits else array.copy())
