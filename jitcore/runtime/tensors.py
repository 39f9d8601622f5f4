"""What PyTorch asks of code that reads and writes a tensor's memory behind its back, on any device."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ANY_OFFSET = 2**40  # a higher address is not just an offset from null, which spares most calls two questions


class RequiresGrad(TypeError):
    """A tensor needs autograd. The router catches this for a call's arguments, and serves the call with it."""


def address_of_plain(tensor: Any) -> int:
    """The address of the tensor's first element. Raises TypeError if it is more than plain memory."""
    torch = sys.modules["torch"]
    forward = torch.autograd.forward_ad
    if getattr(forward, "_current_level", 0) >= 0 and forward.unpack_dual(tensor).tangent is not None:
        raise TypeError(
            "PyTorch's forward mode cannot follow a jitted function, so a dual tensor would lose its tangent"
        )
    cls = type(tensor)
    if cls is not torch.Tensor and cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {cls.__name__} decides for itself what its elements are: pass the plain tensor inside it")
    try:
        address: int = tensor.data_ptr()
        is_null = address < _ANY_OFFSET and address == tensor.storage_offset() * tensor.element_size()
        has_memory = not is_null or 0 in tensor.shape
    except RuntimeError:
        has_memory = False
    if not has_memory or tensor.is_nested:
        raise TypeError("this tensor has no plain memory: it is sparse, nested or freed, or torch.func has wrapped it")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise RequiresGrad(
            "autograd cannot follow this tensor here: pass it to a jitted function as an argument, or detach it"
        )
    return address


def note_write(tensor: Any) -> None:
    """Lets autograd notice that a value which it has saved for the backward pass is gone."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def view_of(tensor: Any, array: NDArray[Any], address: int) -> Any | None:
    """An array within a tensor's memory as a view that PyTorch knows of, so that it sees the writes to both."""
    size = tensor.element_size()
    is_alike = np.dtype(str(tensor.dtype).removeprefix("torch.")) == array.dtype
    offset, rest = divmod(address - tensor.data_ptr(), size)
    if not is_alike or rest or not array.size or any(stride < 0 or stride % size for stride in array.strides):
        return None
    strides = [stride // size for stride in array.strides]
    return tensor.detach().as_strided(array.shape, strides, tensor.storage_offset() + offset)
