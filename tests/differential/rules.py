"""Weighted random choice among the ways to write a piece of program."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

ATTEMPTS = 6


class Rejected(Exception):
    """The piece of program just proposed is of no use."""


def require(condition: object) -> None:
    if not condition:
        raise Rejected


@dataclass
class Choices:
    """What every rule draws on."""

    rng: random.Random
    names: list[str]  # the variables in reach
    serial: Iterator[int] = field(default_factory=itertools.count, kw_only=True)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *options):
        return self.rng.choice(options)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.serial)}"


class Rules:
    """Weighted ways to write one kind of thing. Each takes a scope and may raise Rejected."""

    def __init__(self) -> None:
        self._tickets: list[Callable] = []

    def add(self, weight: int) -> Callable:
        def register(rule: Callable) -> Callable:
            self._tickets += [rule] * weight
            return rule

        return register

    def apply(self, scope: Choices, *args: object):
        """The outcome of the first randomly drawn rule that is not rejected."""
        known = len(scope.names)
        for _ in range(ATTEMPTS):
            try:
                return scope.rng.choice(self._tickets)(scope, *args)
            except Rejected:
                del scope.names[known:]
        raise Rejected
