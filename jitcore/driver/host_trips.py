"""Warns when a program for the GPU gives large arrays to a library call, which runs on the host."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np

from jitcore import errors
from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.location import Origin
from jitcore.runtime.calling.sites import Apply, Payload, SiteInfo

LARGE = 1 << 20  # bytes: copying fewer takes no longer than a few launches do

_FIX = "use a form of it that docs/numpy.md lists for the GPU, or call it outside the jitted function"


def add_warnings(function: Function, sites: list[SiteInfo]) -> None:
    """A call that is made for its effect, such as `np.save`, belongs on the host and is left alone."""
    calls = (op for op in function.body.walk() if isinstance(op.kind, ops.Call) and not op.kind.is_observable(op))
    for number in {op.attrs["site"] for op in calls if ops.Routine.arrays(op)}:
        site = sites[number]
        template = Apply(_HostTrip(site.origin), [site.template, *map(Payload, range(len(site.leaves)))])
        sites[number] = dataclasses.replace(site, template=template)


@dataclasses.dataclass
class _HostTrip:
    """It comes after the call, so that a warning which is turned into an error cannot hide the call's own."""

    origin: Origin
    has_warned: bool = False

    def __call__(self, result: Any, *payload: Any) -> Any:
        if not self.has_warned and (size := sum(x.nbytes for x in payload if isinstance(x, np.ndarray))) >= LARGE:
            what = f"a library call runs on the host and not on the GPU, with {size / 2**20:.0f} MiB of arrays"
            _, file, line, *_ = errors.frames_to_show(self.origin)[0]
            warnings.warn_explicit(errors.describe(what, self.origin, _FIX), errors.FallbackWarning, file, line)
            self.has_warned = True
        return result
