"""Arrays that hold a value for each point of a nest."""

from __future__ import annotations

from jitcore.ir.graph import Op
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.values import Value
from jitcore.passes.analysis.loops import chain, trip_count


def result_shape(copier: Rewriter, nest: Op) -> list[Value]:
    """The extents of an array with one element for each point of the nest, built where the nest is being copied."""
    return [copier.b.apply("maximum", n, 0) for n in copier.values(map(trip_count, chain(nest)))]
