"""Tells the user's own source files from those of installed libraries, and names them in reports."""

from __future__ import annotations

import os
import sys
from pathlib import PurePath

_STANDARD_LIBRARY = PurePath(os.__file__).parent


def library_of(file: str) -> str | None:
    """The top-level package or module, if the file is installed."""
    path = PurePath(file)
    homes = [folder for folder in path.parents if folder.name in ("site-packages", "dist-packages")]
    if homes or path.is_relative_to(_STANDARD_LIBRARY):
        return path.relative_to(homes[0] if homes else _STANDARD_LIBRARY).parts[0].removesuffix(".py")
    return file.removeprefix("<frozen ").removesuffix(">") if file.startswith("<frozen ") else None


def cell_name(file: str) -> str | None:
    """Such as "In[3]", if the file is one that IPython has made up for a notebook's cell."""
    try:
        return str(sys.modules["IPython"].get_ipython().compile.format_code_name(file)[1])
    except (KeyError, AttributeError, TypeError):  # no IPython, no shell, or not a cell
        return None


def short_name(file: str) -> str:
    return cell_name(file) or os.path.basename(file)


def is_own(file: str, jitted_file: str) -> bool:
    """Whoever puts `jit` on a library's function answers for that library."""
    return library_of(file) in (None, library_of(jitted_file))
