"""A generated program: a tree of statements, and the Python module that it is written out as."""

import ast
import hashlib
import linecache
import textwrap
from dataclasses import dataclass

EARLY_RETURN = "return ..."  # stands for a copy of the final return statement

IMPORTS = """\
import math

import numpy as np

from tests.differential.arguments import array"""

REPLAY = """\
if __name__ == "__main__":
    from tests.differential.oracle import assert_agrees

    assert_agrees(globals())"""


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


@dataclass(frozen=True)
class Program:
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
            f"OPTIONS = {{'size_optimizations': {self.size_optimizations}}}"
        )
        tidied = [ast.unparse(ast.parse(str(function).replace(EARLY_RETURN, returned))) for function in functions]
        return "\n\n\n".join([IMPORTS, *tidied, settings, REPLAY]) + "\n"

    def load(self) -> dict[str, object]:
        """Run the source as a module, with its text in linecache, and return its globals."""
        source = self.source()
        filename = f"<generated {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        module = {"__name__": "generated"}
        exec(compile(source, filename, "exec"), module)
        return module
