"""Finds the cells that IPython ran under a magic such as `%%time`, which keeps no source for what they define."""

from __future__ import annotations

import ast
import linecache
import re
import textwrap
import types
from collections.abc import Iterator
from typing import Any

_MAGIC = re.compile(r"get_ipython\(\)\.run_(?:cell|line)_magic\((.*)\)$", re.MULTILINE)


def cells_under_magics(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A file's name and its text, latest first. All such cells share one name, so each gets its own."""
    history = namespace.get("_ih")  # each input, as IPython has translated it to Python
    if not code.co_filename.startswith("<") or type(history) is not list:
        return
    for number, cell in reversed(list(enumerate(history))):
        for k, call in enumerate(_MAGIC.finditer(str(cell))):
            try:
                magic, *_, body = ast.literal_eval(call[1])
                text = textwrap.dedent(body).lstrip("\n")
            except (SyntaxError, TypeError, ValueError):
                continue
            file = f"<%{magic} in cell {number}{f', part {k + 1}' * (k > 0)}>"
            linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
            yield file, text
