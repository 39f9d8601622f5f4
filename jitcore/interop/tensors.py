"""PyTorch's CPU tensors, which come in and go out as views of the same memory."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.interop import trees


def is_cpu_tensor(x: Any) -> bool:
    cls = getattr(sys.modules.get("torch"), "Tensor", None)
    return cls is not None and isinstance(x, cls) and bool(x.is_cpu)


def call(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a NumPy function on tensors, and give its arrays and NumPy scalars back as tensors."""
    passed: trees.Replacements = {}
    args, keywords = trees.replace((args, keywords), _to_numpy, passed)
    originals = {id(new): (new, old) for old, new in passed.values()}
    try:
        return trees.replace(function(*args, **keywords), _to_tensor, originals)
    finally:
        # The function was given copies of the lists and dicts that hold tensors, and may have changed them.
        for old, new in passed.values():
            if new is not old and isinstance(old, list | dict):
                contents = trees.replace(new.copy(), lambda x: x if np.isscalar(x) else _to_tensor(x), originals)
                old.clear()
                (old.extend if isinstance(old, list) else old.update)(contents)


def _to_numpy(x: Any) -> Any:
    if not is_cpu_tensor(x):
        return x
    if x.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError("PyTorch cannot differentiate a jitted function: pass tensor.detach(), or use jitcore.grad")
    return x.detach().resolve_conj().resolve_neg().numpy()


def _to_tensor(x: Any) -> Any:
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biufc":
        return x
    array = np.asarray(x)
    # A tensor can neither step backwards nor be read-only.
    fits = array.flags.writeable and min(array.strides, default=0) >= 0
    return sys.modules["torch"].from_numpy(array if fits else array.copy())
