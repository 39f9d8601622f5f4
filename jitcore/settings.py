"""The options of one jitted function."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING

from jitcore.passes.options import Options
from jitcore.utils.records import Record

if TYPE_CHECKING:
    from jitcore.toolchain.target import Target


class Settings(Record):
    device: str | None = None
    strict: bool = False
    size_optimizations: bool = True
    cache: bool = True
    options: Options = field(default_factory=Options)
    target: Target | None = None  # the host's, if none is given
