"""Tells the user's own source files from those of installed libraries."""

from __future__ import annotations

import os
from pathlib import PurePath

_STANDARD_LIBRARY = PurePath(os.__file__).parent


def library_of(file: str) -> str | None:
    """The top-level package or module, if the file is installed."""
    path = PurePath(file)
    homes = [folder for folder in path.parents if folder.name in ("site-packages", "dist-packages")]
    if homes or path.is_relative_to(_STANDARD_LIBRARY):
        return path.relative_to(homes[0] if homes else _STANDARD_LIBRARY).parts[0].removesuffix(".py")
    return file.removeprefix("<frozen ").removesuffix(">") if file.startswith("<frozen ") else None


def is_own(file: str, jitted_file: str) -> bool:
    """Whoever puts `jit` on a library's function answers for that library."""
    return library_of(file) in (None, library_of(jitted_file))
