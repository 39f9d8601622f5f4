"""What the two sorts of generated program have in common."""

import abc
import functools
import hashlib
import linecache
import textwrap
import types
from collections.abc import Iterator
from dataclasses import dataclass

from tests.differential.executors import Executor

MODULE = "generated"


@dataclass(frozen=True)
class Statement:
    """Source text, followed by an indented block unless `body` is None."""

    text: str
    body: tuple["Statement", ...] | None = None
    defines: tuple[str, ...] = ()
    may_raise: bool = False

    @property
    def is_helper(self) -> bool:
        return self.text.startswith("def ")

    def __str__(self) -> str:
        if self.body is None:
            return self.text
        return self.text + "\n" + textwrap.indent("\n".join(map(str, self.body)) or "pass", "    ")


class Program(abc.ABC):
    """A function, and the calls to make on it."""

    choice: int  # picks a sample of the executors, and stays the same while statements are dropped

    @property
    def options(self) -> dict[str, object]:
        """For `jit`."""
        return {}

    @abc.abstractmethod
    def source(self) -> str:
        """A script that makes the comparison when it is run."""

    @abc.abstractmethod
    def errors(self) -> list[Exception | None]:
        """What each call of the plain function raises."""

    @abc.abstractmethod
    def check(self, executor: Executor) -> None:
        """Raise Mismatch if the executor differs from the plain function."""

    @abc.abstractmethod
    def simpler(self) -> Iterator["Program"]:
        """Programs with a little less in them, which need not be valid."""


def load(source: str) -> dict[str, object]:
    """Run the source as a module, with its text in linecache, and return its globals."""
    module = {"__name__": MODULE}
    exec(_compiled(source), module)
    return module


@functools.lru_cache(maxsize=1)
def _compiled(source: str) -> types.CodeType:
    filename = f"<generated {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")


def is_generated(code: types.CodeType) -> bool:
    return code.co_filename.startswith("<generated ")
