"""Recognises the programs that only NumPy's own arrays can serve."""

from __future__ import annotations

from jitcore.runtime.calling import abi, guards, record_words
from jitcore.trace.tracer import TraceResult


def has_dates_or_records(traced: TraceResult) -> bool:
    """The IR shows them as integers, so a route that reads or makes other libraries' arrays would mistake them."""
    reads = [guard for guard in traced.guards if isinstance(guard, guards.Read)]
    leaves = [*(read.leaf for read in reads), *(leaf for site in traced.sites for leaf in site.leaves)]
    return (
        any(isinstance(leaf, abi.Array | abi.NumpyScalar) and leaf.dtype.kind in "mM" for leaf in leaves)
        or any(isinstance(getattr(read.path, "convert", None), record_words.ToWords) for read in reads)
        or any(getattr(site.template, "function", None) is record_words.new_records for site in traced.sites)
    )
