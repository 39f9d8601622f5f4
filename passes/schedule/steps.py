"""A schedule as data."""

from __future__ import annotations

from dataclasses import field

from jitcore.utils.records import Record


class Step(Record):
    """Such as `split i 64`. `line` is its place in the user's text, and 0 if a cost model chose it."""

    verb: str
    operands: tuple[str | int, ...]
    line: int = field(default=0, compare=False, repr=False)  # so that an edited comment recompiles nothing

    def __str__(self) -> str:
        return " ".join(map(str, (self.verb, *self.operands)))


class Schedule(Record):
    """The label of each kernel that the user schedules, with its steps in order."""

    kernels: tuple[tuple[str, tuple[Step, ...]], ...] = ()

    def __str__(self) -> str:
        return "".join(f"{label}:\n" + "".join(f"    {step}\n" for step in steps) for label, steps in self.kernels)

    def __contains__(self, label: object) -> bool:
        return any(label == ours for ours, _ in self.kernels)
