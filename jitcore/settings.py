"""The options of one jitted function."""

from __future__ import annotations

from dataclasses import field

from jitcore.passes.options import Options
from jitcore.toolchain import target
from jitcore.utils.records import Record


class Settings(Record):
    device: str | None = None
    strict: bool = False
    size_optimizations: bool = True
    cache: bool = True
    options: Options = field(default_factory=Options)
    target: target.Target | None = None  # the host's, if none is given
