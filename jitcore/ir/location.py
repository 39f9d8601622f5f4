"""Where in the user's source an op came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Origin(NamedTuple):
    """One operation of the user's. `caller` is the call that it was inlined through."""

    op: str
    file: str
    line: int
    function: str = ""
    span: tuple[int, int, int] | None = None  # column, last line and end column, as `ast` counts them
    caller: Origin | None = None

    def stack(self) -> Iterator[Origin]:
        """The inlined frames, outermost first."""
        if self.caller is not None:
            yield from self.caller.stack()
        yield self


Location = tuple[Origin, ...]


def fuse(locations: Iterable[Location]) -> Location:
    """The location of an op that stands for several."""
    return tuple(dict.fromkeys(origin for location in locations for origin in location))
