"""Writes whole modules: definitions, the function, and the calls with the changes between them."""

import contextlib
import io
import random
import re
import warnings

import numpy as np

from tests.differential.program import Statement
from tests.differential.python.changes import CHANGES, some_number
from tests.differential.python.classes import write_class
from tests.differential.python.definitions import DEFINITIONS, container, instance
from tests.differential.python.expressions import SHARED, literal, number, shared
from tests.differential.python.program import PythonProgram
from tests.differential.python.scope import Place, Scope
from tests.differential.python.statements import function, main_block
from tests.differential.rules import Rejected

CALLS = 3


def from_seed(seed: int) -> PythonProgram:
    rng = random.Random(seed)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        while True:
            with contextlib.suppress(Rejected):
                program = PythonProgram(_module(Scope(rng, [])), seed)
                if _is_useful(program):
                    return program


def _is_useful(program: PythonProgram) -> bool:
    """Whether every change can be made, and no call fails for a reason that only shows the generator's limits."""
    try:
        errors = program.errors()
    except Exception:
        return False
    return not isinstance(errors[0], TypeError) and not any(isinstance(e, RecursionError | NameError) for e in errors)


def _module(scope: Scope) -> tuple[Statement, ...]:
    statements = _definitions(scope)
    scope.restart(statements)
    arguments = [
        scope.place("object", where=lambda place: place.text.isidentifier()),
        scope.place(*SHARED, "function", "member"),
    ]
    statements += _program(scope, arguments)
    scope.restart(statements)
    return (*statements, _calls(scope, [place.text for place in arguments], "\n".join(map(str, statements))))


def _definitions(scope: Scope) -> list[Statement]:
    scope.restart([])
    statements = scope.define("g", literal(scope))
    for _ in range(2):
        statements += scope.define("g", container(scope))
    for _ in range(scope.one_of(0, 1, 1, 1, 2, 2)):
        with contextlib.suppress(Rejected):
            statements += write_class(scope)
    for _ in range(scope.one_of(1, 2)):
        statements += scope.define("g", instance(scope))
    for _ in range(scope.one_of(0, 1, 2, 3)):
        with contextlib.suppress(Rejected):
            statements += DEFINITIONS.apply(scope)
        scope.restart(statements)
    return statements


def _program(scope: Scope, arguments: list[Place]) -> list[Statement]:
    """A function of two objects, a small count and a number. Sometimes it is a closure."""
    inner = scope.nested(depth=0, exits=("return",))
    cell = inner.define("c", scope.place("number", *SHARED)) if scope.chance(0.2) else []
    scope.run(f"n, s, b, a = 2, 1.5, {arguments[1]}, {arguments[0]}")
    inner.names += ["n", "s", "b", "a"]
    known = len(inner.names)
    statements = main_block(inner)
    results = [name for name in inner.names[known:] if name.startswith("v")]
    results.append(number(inner) if scope.chance(0.7) else shared(inner))
    definition = function("def program(a, b, n, s):", (*statements, Statement(f"return {', '.join(results)}")))
    if not cell:
        return [definition]
    return [Statement("def make():", (*cell, definition, Statement("return program"))), Statement("program = make()")]


def _calls(scope: Scope, arguments: list[str], text: str) -> Statement:
    statements = scope.run(f"a, b = {', '.join(arguments)}")
    scope.names += ["b", "a"]
    s = literal(scope)
    for count in range(CALLS):
        for _ in range(scope.one_of(0, 1, 1, 1, 2) if count else 0):
            with contextlib.suppress(Rejected):
                statements += CHANGES.apply(scope, text + " result")
        if count and scope.chance(0.2):
            s = some_number(scope)
        if count and scope.namespace["program"].__closure__ and scope.chance(0.3):
            cell = "program.__closure__[0].cell_contents"
            statements += scope.run(f"{cell} = copy.copy({scope.one_of(cell, cell, 'b', '2')})")
        call = f"a, b, {scope.rng.randint(0, 3)}, {s}"
        statements.append(Statement(f"result = yield {call}"))
        scope.run("result = None")
        with contextlib.suppress(Rejected):
            scope.run(f"result = program({call})")
        scope.names += ["result"] * (not count)
    rebound = re.findall(r"^(helper\d+) = ", "\n".join(map(str, statements)), re.MULTILINE)
    return function("def calls():", (*(Statement(f"global {name}") for name in dict.fromkeys(rebound)), *statements))
