"""Writes whole programs, one statement at a time."""

import contextlib
import random
import re
import warnings
from dataclasses import replace

import numpy as np
from hypothesis import strategies

from tests.differential.arrays.control import TOP_LEVEL
from tests.differential.arrays.inexact import INEXACT
from tests.differential.arrays.parameters import choose_calls
from tests.differential.arrays.program import EARLY_RETURN, IMPORTS, ArrayProgram
from tests.differential.arrays.scope import Scope
from tests.differential.rules import Rejected, Rules


def programs() -> strategies.SearchStrategy[ArrayProgram]:
    """Programs in which Hypothesis makes every choice."""
    return strategies.randoms(use_true_random=False).map(generate)


def from_seed(seed: int, short: bool = False) -> ArrayProgram:
    return generate(random.Random(seed), short)


def generate(rng: random.Random, short: bool = False) -> ArrayProgram:
    """A `short` program has a few statements and one call, and is checked several times as quickly."""
    order = rng.choice((None, None, None, "C", "C", "F"))
    parameters, calls = choose_calls(rng, order)
    calls = (rng.choice(calls),) if short else calls
    program = ArrayProgram(parameters, calls, check_order=order is not None, size_optimizations=rng.random() < 0.65)
    scope = Scope(rng, list(parameters), [], order)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for _ in range(rng.randint(1, 2) if short else rng.randint(2, 7)):
            program = _extend(program, scope, TOP_LEVEL)
        for _ in range(rng.choice((0, 0, 1, 2))):
            program = _extend(program, scope, INEXACT)
        program = replace(program, outputs=_choose_outputs(program, scope))
        scope.may_return = True  # every output is defined by now
        for _ in range(0 if short else rng.choice((0, 0, 1, 2))):
            program = _extend(program, scope, TOP_LEVEL)
    return program


def _extend(program: ArrayProgram, scope: Scope, rules: Rules) -> ArrayProgram:
    """Add statements from `rules`, unless they make a call fail."""
    known = len(scope.names)
    _replay(program, scope)
    with contextlib.suppress(Rejected):
        longer = replace(program, statements=(*program.statements, *rules.apply(scope)))
        _replay(longer, scope)
        for name in scope.names:
            scope.expr(name)
        return longer
    del scope.names[known:]
    return program


def _replay(program: ArrayProgram, scope: Scope) -> None:
    """Give the scope the values that the program ends with, if it neither raises nor returns early."""
    scope.namespaces = [{} for _ in program.calls]
    for call, namespace in zip(program.calls, scope.namespaces, strict=True):
        exec(f"{IMPORTS}\n{call}", namespace)
    lines = [str(statement) for statement in program.statements if not statement.may_raise]
    scope.execute("\n".join(lines).replace(EARLY_RETURN, "pass"))


def _choose_outputs(program: ArrayProgram, scope: Scope) -> tuple[str, ...]:
    """Most variables whose last value nothing reads, and a few others. The rest are left for fusion to remove."""
    text = "\n".join(map(str, program.statements))

    def is_unread(name: str) -> bool:
        last_use = [line for line in text.splitlines() if re.search(rf"\b{name}\b", line)][-1:]
        return any(re.match(rf" *{name}\b", line) for line in last_use)

    names = (*program.parameters, *program.variables)
    return tuple(name for name in names if scope.chance(0.95 if is_unread(name) else 0.1))
