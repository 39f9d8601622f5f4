"""Which traced values count as constants."""

import inspect
import sys

import numpy as np
import pytest

from jitcore.ir.types import F64
from jitcore.ir.values import Var
from jitcore.trace import tracer  # noqa: F401 - it imports every class of traced value
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.values import Scalar, Symbolic, class_of, is_static


class Elsewhere(Symbolic):
    cls = range


@pytest.mark.parametrize("x", [None, 1.5, "text", np.dtype("f4"), np.sum, (1, (slice(2), ...))])
def test_constants(x):
    assert is_static(x)
    assert class_of(x) is type(x)


@pytest.mark.parametrize("x", [Scalar(Var(F64), float), new_list([]), [1], Elsewhere()])
def test_whatever_holds_a_symbolic_or_mutable_value_is_no_constant(x):
    assert not any(map(is_static, [x, (1, (x,)), slice(x)]))


def test_a_symbolic_value_has_the_class_that_it_stands_for():
    assert class_of(Elsewhere()) is range


def test_every_class_that_stands_for_another_is_symbolic():
    modules = [module for name, module in sys.modules.items() if name.startswith("jitcore.trace.")]
    classes = {x for module in modules for _, x in inspect.getmembers(module, inspect.isclass)}
    standing = [x for x in classes if isinstance(getattr(x, "cls", None), type | property)]
    assert standing
    assert [x for x in standing if not issubclass(x, Symbolic)] == []
