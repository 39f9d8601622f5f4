"""Numbers and tables, as reports print them."""

from __future__ import annotations

from collections.abc import Sequence


def count(n: int, singular: str, plural: str = "") -> str:
    return f"{n} {singular if n == 1 else plural or singular + 's'}"


def size(n: float) -> str:
    """A number of bytes."""
    return _scaled(n, [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")])


def duration(seconds: float) -> str:
    return _scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")])


def _scaled(amount: float, units: Sequence[tuple[float, str]]) -> str:
    scale, unit = next((pair for pair in units if amount >= pair[0]), units[-1])
    return f"{amount / scale:{'.3g' if amount < 999 * scale else '.0f'}} {unit}"


def table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
