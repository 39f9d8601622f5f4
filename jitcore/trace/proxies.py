"""Traces a function that has no source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jitcore.trace.callables import OuterFunction
from jitcore.trace.signals import Unsupported
from jitcore.trace.values import Traced


def run_without_source(function: OuterFunction, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    raise Unsupported("a function whose source is not available")
