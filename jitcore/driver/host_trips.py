"""Warns when a program for the GPU has a library call, which runs on the host, take or make large arrays."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np

from jitcore import errors
from jitcore.ir import ops
from jitcore.ir.graph import Function, Op
from jitcore.ir.location import Origin
from jitcore.ir.types import ArrayType
from jitcore.runtime.calling.sites import Apply, Payload, SiteInfo

LARGE = 1 << 20  # bytes: copying fewer takes no longer than a few launches do

_FIX = "use a form of it that docs/numpy.md lists for the GPU, or call it outside the jitted function"


def add_warnings(function: Function, sites: list[SiteInfo]) -> None:
    for number in {op.attrs["site"] for op in function.body.walk() if _computes_on_arrays(op)}:
        site = sites[number]
        template = Apply(_HostTrip(site.origin), [site.template, *map(Payload, range(len(site.leaves)))])
        sites[number] = dataclasses.replace(site, template=template)


def _computes_on_arrays(op: Op) -> bool:
    """A call that is made for its effect alone, such as `np.save`, belongs on the host. A draw does not."""
    if not isinstance(op.kind, ops.Call):
        return False
    makes_arrays = "writes" in op.attrs or any(isinstance(x.type, ArrayType) for x in op.results)
    return makes_arrays if op.kind.is_observable(op) else bool(ops.Routine.arrays(op))


def _bytes(x: object) -> int:
    return sum(map(_bytes, x)) if isinstance(x, tuple | list) else x.nbytes if isinstance(x, np.ndarray) else 0


@dataclasses.dataclass
class _HostTrip:
    """It comes after the call, so that a warning which is turned into an error cannot hide the call's own."""

    origin: Origin
    has_warned: bool = False

    def __call__(self, result: Any, *payload: Any) -> Any:
        if not self.has_warned and (size := max(_bytes(payload), _bytes(result))) >= LARGE:
            what = f"a library call runs on the host and not on the GPU, with {size / 2**20:.0f} MiB of arrays"
            _, file, line, *_ = errors.frames_to_show(self.origin)[0]
            warnings.warn_explicit(errors.describe(what, self.origin, _FIX), errors.FallbackWarning, file, line)
            self.has_warned = True
        return result
