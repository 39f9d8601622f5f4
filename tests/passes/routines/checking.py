"""Lowerings are compared with NumPy: compiled for the CPU, and interpreted in the form that a GPU gets."""

import contextlib

import pytest

from jitcore import profile
from jitcore.passes.options import Options
from jitcore.passes.routines import merge_sort
from jitcore.passes.routines.lower_routines import lower_routines_for_gpu
from jitcore.passes.routines.lowering import Lowering
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import interpreted


def library_calls(compiled, function, *args, tolerance=Tolerance.EXACT):
    """Compares one call with NumPy, and gives the bytes of each library call that it made."""
    ended = []
    with profile(on_end=ended.append):
        assert_same_call(compiled, function, lambda: clone(args), tolerance)
    return [event.bytes for event in ended if event.kind == "library"]


@contextlib.contextmanager
def no_library():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lowering, "library", lambda *args: pytest.fail("left to the library"))
        yield


def assert_gpu_form_matches(function, *args, tolerance=Tolerance.EXACT, tile_bits=2):
    with no_library(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(merge_sort, "TILE_BITS", tile_bits)
        lowered = interpreted(function, [lambda traced: lower_routines_for_gpu(traced, Options())])
        assert_same_call(lowered, function, lambda: clone(args), tolerance)
