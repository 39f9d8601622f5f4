"""`jitcore cache`."""

from __future__ import annotations

import argparse

from jitcore.cli import FAILED, CommandError
from jitcore.driver import disk_cache
from jitcore.utils.formatting import count, size


def run(options: argparse.Namespace) -> None:
    try:
        if options.action == "list":
            for path, length in disk_cache.entries():
                print(f"{size(length):>9}  {path.name[:12]}  {disk_cache.name_of(path)}")
        elif options.action == "clear":
            _clear()
        else:
            print(summary())
    except disk_cache.NoCache as reason:
        raise CommandError(str(reason), FAILED) from None


def summary() -> str:
    try:
        return f"{disk_cache.directory()}: {_contents()}, of at most {size(disk_cache.MAX_BYTES)}"
    except disk_cache.NoCache as reason:
        return str(reason)


def _clear() -> None:
    before = _contents()
    if refusals := disk_cache.trim(0):
        raise CommandError(f"cannot remove {refusals[0].filename}: {refusals[0].strerror}", FAILED)
    print(f"removed {before} from {disk_cache.directory()}")


def _contents() -> str:
    sizes = [length for _, length in disk_cache.entries()]
    return f"{count(len(sizes), 'entry', 'entries')} ({size(sum(sizes))})"
