"""An array program: how it is written out, compared with NumPy and made simpler."""

import ast
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tests.differential.arrays.inexact import tolerance_at
from tests.differential.executors import Executor, executors
from tests.differential.program import Program, Statement, load
from tests.differential.shrink import simpler_blocks
from tests.support.compare import Mismatch, Observation, assert_same_observation, observe
from tests.support.forced import thread_count

THREADS = 3  # however many CPUs there are
EARLY_RETURN = "return ..."  # stands for a copy of the final return statement

IMPORTS = """\
import math

import numpy as np

from tests.differential.arrays.arguments import array"""

REPLAY = """\
if __name__ == "__main__":
    from tests.differential.arrays.program import replay

    replay(globals())"""


@dataclass(frozen=True)
class ArrayProgram(Program):
    """A function that returns its `outputs` in a dict, and the calls to make on it."""

    parameters: tuple[str, ...]
    calls: tuple[str, ...]  # each is source that assigns every parameter
    statements: tuple[Statement, ...] = ()
    outputs: tuple[str, ...] = ()
    check_order: bool = False
    size_optimizations: bool = True

    @property
    def variables(self) -> list[str]:
        return [name for statement in self.statements for name in statement.defines]

    @property
    def options(self) -> dict[str, object]:
        return {"size_optimizations": self.size_optimizations}

    @property
    def choice(self) -> int:
        return zlib.crc32("".join(self.calls).encode())

    def source(self) -> str:
        """A script that defines `program` and `CALLS`, and makes the comparison when it is run."""
        parameters = ", ".join(self.parameters)
        returned = "return {" + ", ".join(f"{name!r}: {name}" for name in self.outputs) + "}"
        body = [statement for statement in self.statements if not statement.is_helper]
        functions = [
            *(statement for statement in self.statements if statement.is_helper),
            Statement(f"def program({parameters}):", (*body, Statement(returned))),
            *(
                Statement(f"def call_{index}():", (Statement(call), Statement(f"return {parameters},")))
                for index, call in enumerate(self.calls)
            ),
        ]
        settings = (
            f"CALLS = [{', '.join(f'call_{index}' for index in range(len(self.calls)))}]\n"
            f"CHECK_ORDER = {self.check_order}\n"
            f"OPTIONS = {self.options}"
        )
        tidied = [ast.unparse(ast.parse(str(function).replace(EARLY_RETURN, returned))) for function in functions]
        return "\n\n\n".join([IMPORTS, *tidied, settings, REPLAY]) + "\n"

    def errors(self) -> list[Exception | None]:
        module = load(self.source())
        return [_observe(module["program"], build()).error for build in module["CALLS"]]

    def check(self, executor: Executor) -> None:
        _check(load(self.source()), executor)

    def simpler(self) -> Iterator["ArrayProgram"]:
        if len(self.calls) > 1:
            for call in self.calls:
                yield replace(self, calls=(call,))
        for length in range(1, len(self.statements)):
            prefix = replace(self, statements=self.statements[:length])
            yield replace(prefix, outputs=tuple(prefix.variables))
        for statements in filter(_helpers_return, simpler_blocks(self.statements)):
            shorter = replace(self, statements=statements)
            defined = {*shorter.parameters, *shorter.variables}
            yield replace(shorter, outputs=tuple(name for name in self.outputs if name in defined))
        for dropped in self.outputs:
            yield replace(self, outputs=tuple(name for name in self.outputs if name != dropped))


def replay(module: dict) -> None:
    """Raise Mismatch for the first executor that differs from NumPy, given the globals of a program's source."""
    for executor in executors(**module["OPTIONS"]):
        _check(module, executor)


def _check(module: dict, executor: Executor) -> None:
    candidate = executor.prepare(module["program"])
    for build in module["CALLS"]:
        want = _observe(module["program"], build())
        for place in executor.places:
            with thread_count(THREADS):
                got = _observe(candidate, place(build()))
            try:
                assert_same_observation(got, want, tolerance_at, check_order=module["CHECK_ORDER"])
            except Mismatch as mismatch:
                mismatch.add_note(f"in {build.__name__}, run by the {executor.name} executor")
                raise


def _observe(fn: Callable, arguments: tuple) -> Observation:
    with warnings.catch_warnings(action="ignore"):
        return observe(fn, arguments)


def _helpers_return(statements: tuple[Statement, ...]) -> bool:
    helpers = [statement for statement in statements if statement.is_helper]
    return all(helper.body and helper.body[-1].text.startswith("return") for helper in helpers)
