"""Calls on PyTorch tensors that require gradients. Each is one node of autograd's graph, with a compiled pullback."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jitcore.driver.dispatcher import Dispatcher
from jitcore.settings import Settings
from jitcore.trace.core.registry import implements
from jitcore.trace.transforms import gradients
from jitcore.utils import pytrees


def _flat(tree: Any) -> Iterator[Any]:
    """Unlike `pytrees.leaves`, each place in the tree counts."""
    if pytrees.is_container(tree):
        for child in tree.values() if type(tree) is dict else tree:
            yield from _flat(child)
    else:
        yield tree


def _is_tensor(x: Any) -> bool:
    return isinstance(x, sys.modules["torch"].Tensor)


def _is_inexact(x: Any) -> bool:
    return _is_tensor(x) and bool(x.is_floating_point() or x.is_complex())


def _requires_grad(x: Any) -> bool:
    return _is_tensor(x) and bool(x.requires_grad)


def takes_part(arguments: Any) -> bool:
    return any(map(_requires_grad, pytrees.leaves(arguments)))


def _pull_back(function: Any, arguments: Any, chosen: Any, cotangents: Any) -> Any:
    """Only the tracer can call this."""
    raise NotImplementedError


implements(_pull_back, raw=True)(gradients.pull_back_chosen)


class Autograd:
    """For the calls of one function."""

    def __init__(self, dispatcher: Dispatcher, jit: Callable[[Callable[..., Any], Settings], Any]) -> None:
        self.forward = dispatcher.entry.call
        strict = dataclasses.replace(dispatcher.settings, strict=True)
        pull_back = functools.partial(_pull_back, dispatcher.function)
        name = f"the backward pass of {getattr(dispatcher.function, '__name__', 'a function')}"
        vars(pull_back).update(__name__=name, __qualname__=name)
        self.backward = jit(pull_back, strict)

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        node = _Node(self, (args, keywords))
        outputs = _function_class().apply(node, *filter(_is_tensor, _flat((args, keywords))))
        return _with_tensors(node.take_result(), outputs, _is_inexact)


def _with_tensors(tree: Any, tensors: Sequence[Any], is_replaced: Callable[[Any], bool]) -> Any:
    new = dict(zip(map(id, filter(is_replaced, _flat(tree))), tensors, strict=True))
    return pytrees.replace(tree, lambda x: new.get(id(x), x), {})


def _without_scalars(tree: Any, arguments: Sequence[Any]) -> Any:
    """A GPU gives NumPy's scalars, which would drop out of the graph."""
    torch, device = sys.modules["torch"], min(arguments, key=lambda x: x.is_cpu).device
    return pytrees.replace(tree, lambda x: torch.tensor(x, device=device) if isinstance(x, np.inexact) else x, {})


class _Node:
    """One call. The backward pass runs the function again, so it checks that the result is still the same."""

    def __init__(self, compiled: Autograd, arguments: Any) -> None:
        self.compiled, self.arguments = compiled, arguments
        self.chosen = pytrees.replace(arguments, _requires_grad, {})

    def forward(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        """What it wrote to an argument would have no gradient, though it may depend on those that require one."""
        versions = [x._version for x in tensors if _is_inexact(x)]
        self.result = _without_scalars(self.compiled.forward(*self.arguments[0], **self.arguments[1]), tensors)
        if versions != [x._version for x in tensors if _is_inexact(x)]:
            raise RuntimeError("a jitted call that autograd records wrote to a tensor: write to a copy, and return it")
        outputs = tuple(filter(_is_inexact, _flat(self.result)))
        self.expected = [x.detach().clone() for x in outputs]
        return outputs

    def take_result(self) -> Any:
        """The result refers to the node, which must not keep it alive in its turn."""
        return vars(self).pop("result")

    def backward(self, tensors: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        """PyTorch's complex gradients are the conjugates of JAX's."""
        torch, arguments = sys.modules["torch"], _with_tensors(self.arguments, tensors, _is_tensor)
        values, found = self.compiled.backward(arguments, self.chosen, tuple(x.conj() for x in cotangents))
        values, found = _without_scalars((values, found), tensors)
        for value, expected in zip(values, self.expected, strict=True):
            margin = torch.finfo(expected.dtype).eps ** 0.5  # two programs may round differently
            if not torch.allclose(value, expected, margin, margin, equal_nan=True):
                raise RuntimeError("something that a jitted function reads has changed since the forward pass")
        remaining, places = iter(found), zip(_flat(arguments), _flat(self.chosen), strict=True)
        return [next(remaining).conj() if is_chosen else None for x, is_chosen in places if _is_tensor(x)]


@functools.cache
def _function_class() -> Any:
    def forward(context: Any, node: _Node, *tensors: Any) -> tuple[Any, ...]:
        context.node = node
        context.save_for_backward(*tensors)
        return node.forward(tensors)

    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        return None, *context.node.backward(context.saved_tensors, cotangents)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Jitted", (sys.modules["torch"].autograd.Function,), methods)
