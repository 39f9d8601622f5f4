"""`jitcore cache`."""

from __future__ import annotations

import argparse

from jitcore.cli import FAILED, CommandError
from jitcore.runtime import cache
from jitcore.wording import count, size


def run(options: argparse.Namespace) -> None:
    if options.action == "list":
        for path, length in cache.entries():
            print(f"{size(length):>9}  {path.name}")
    elif options.action == "clear":
        before = _contents()
        try:
            cache.trim(0)
        except OSError as error:
            raise CommandError(f"cannot remove {error.filename}: {error.strerror}", FAILED) from None
        print(f"removed {before} from {cache.directory()}")
    else:
        print(summary())


def summary() -> str:
    return f"{cache.directory()}: {_contents()}, of at most {size(cache.MAX_BYTES)}"


def _contents() -> str:
    sizes = [length for _, length in cache.entries()]
    return f"{count(len(sizes), 'entry', 'entries')} ({size(sum(sizes))})"
