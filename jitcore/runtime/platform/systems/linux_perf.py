"""Tells Linux's `perf` the names of generated functions, through the map file that it looks for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from jitcore.toolchain import elf


def is_wanted() -> bool:
    return os.environ.get("JITCORE_PERF", "") not in ("", "0")


def function_sizes(objects: Iterable[bytes]) -> dict[str, int]:
    """The functions that object files export, if they are ELF."""
    return {x.name: x.size for code in objects for x in elf.global_symbols(code) if x.is_defined and x.is_function}


def announce(functions: Iterable[tuple[int, int, str]]) -> None:
    """Each function is its address, its size and its name."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW  # anyone can leave a link in that directory
    with contextlib.suppress(OSError), os.fdopen(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "w") as file:
        file.writelines(f"{address:x} {size:x} {name}\n" for address, size, name in functions)
