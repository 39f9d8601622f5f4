"""The limits that Linux's control groups put on this process, as in a container."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path

_QUOTA_FILES = {"cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cgroup2": ("cpu.max",)}


def cpu_quotas(process: Path = Path("/proc/self")) -> Iterator[int]:
    """The quotas, in whole CPUs, of the process's control group and of those above it."""
    for line in _lines(process / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        file_system = "cgroup" if controllers else "cgroup2"  # version 2 has one hierarchy, which has no name
        for root, mount in _mounts(process, file_system):
            below = Path(group).relative_to(root) if Path(group).is_relative_to(root) else Path()
            for folder in (below, *below.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
                    text = " ".join((mount / folder / name).read_text() for name in _QUOTA_FILES[file_system])
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


def _mounts(process: Path, file_system: str) -> Iterator[tuple[Path, Path]]:
    """Each mount that has the CPU's controller: the group that it shows, and where. Its name tells nothing."""
    for line in _lines(process / "mountinfo"):
        place, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind == file_system and (kind == "cgroup2" or "cpu" in options.split(",")):
            root, mount = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), x) for x in place.split(" ")[3:5])
            yield Path(root), Path(mount)


def _lines(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text(errors="surrogateescape").split("\n") if line]
    except OSError:
        return []
