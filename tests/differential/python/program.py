"""A Python program: how it is written out, compared with CPython and made simpler."""

import ast
import contextlib
import functools
import inspect
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.differential.executors import PYTHON_SAMPLES, Executor, is_refusal, python_sample
from tests.differential.program import Program, load
from tests.differential.python.graphs import Heap, without_addresses
from tests.differential.shrink import Block, simpler_blocks
from tests.support.compare import Mismatch

IMPORTS = {
    name: "import numpy as np" if name == "np" else f"import {name}"
    for name in "collections contextlib copy dataclasses enum functools logging math operator types typing np".split()  # noqa: SIM905
}

REPLAY = """\
if __name__ == "__main__":
    from tests.differential.python.program import replay

    replay(__file__, choice={})"""


@dataclass(frozen=True)
class PythonProgram(Program):
    """A module with a function `program`, and a generator `calls` that yields arguments and is sent results."""

    statements: Block
    choice: int = 0

    def source(self) -> str:
        text = "\n".join(map(str, self.statements))
        words = set(re.findall(r"(\w+)\.", text))
        return "\n".join(
            [*(line for name, line in IMPORTS.items() if name in words), text, REPLAY.format(self.choice), ""]
        )

    def errors(self) -> list[Exception | None]:
        return [call.error for call in _expected(self.source())]

    def check(self, executor: Executor) -> None:
        _check(self.source(), executor)

    def simpler(self) -> Iterator["PythonProgram"]:
        for simplify in (simpler_blocks, _with_simpler_expressions):
            yield from (replace(self, statements=statements) for statements in simplify(self.statements))


def replay(path: str, choice: int) -> None:
    """Raise Mismatch for the first executor that differs from CPython on a program's source."""
    pending = python_sample(PYTHON_SAMPLES, 1, choice)
    for executor in pending:
        try:
            _check(Path(path).read_text(), executor)
        except Mismatch as mismatch:
            if not (executor.otherwise and is_refusal(mismatch.__cause__)):
                raise
            pending.append(executor.otherwise)


# Comparing


class Call(NamedTuple):
    error: Exception | None
    printed: str
    facts: dict[str, str]
    crashes: list[str]  # of the compiler, after which it has left the work to Python


def _observe(source: str, prepare: Callable[[Callable], Callable]) -> Iterator[Call]:
    module = load(source)
    function, calls, heap = prepare(module["program"]), module["calls"](), Heap()

    def variables() -> dict[str, object]:
        return {name: value for name, value in module.items() if not name.startswith("__")}

    result = None
    with contextlib.suppress(StopIteration):
        for number in itertools.count(1):
            with contextlib.redirect_stdout(io.StringIO()):
                arguments = calls.send(result)
            result = error = None
            heap.snapshot(variables() | {"arguments": arguments}, f"before call {number}")
            with (
                contextlib.redirect_stdout(io.StringIO()) as printed,
                contextlib.redirect_stderr(printed),
                warnings.catch_warnings(record=True, action="always") as warned,
                np.errstate(all="ignore"),
            ):
                try:
                    result = function(*arguments)
                    result = list(result) if inspect.isgeneratorfunction(module["program"]) else result
                except Exception as raised:
                    error = raised
            facts = heap.snapshot({"result": result, "error": error} | variables(), f"of call {number}")
            crashes = [str(x.message).partition("Python: ")[2] for x in warned if "bug in jitcore" in str(x.message)]
            yield Call(error, without_addresses(printed.getvalue()), facts, crashes)


@functools.lru_cache(maxsize=1)
def _expected(source: str) -> list[Call]:
    return list(_observe(source, lambda plain: plain))


def _check(source: str, executor: Executor) -> None:
    with contextlib.ExitStack() as stack:
        for switch in executor.switches:
            stack.enter_context(switch())
        _compare(_expected(source), _observe(source, executor.prepare), executor)


def _compare(expected: list[Call], observed: Iterator[Call], executor: Executor) -> None:
    for number, (want, got) in enumerate(zip(expected, observed, strict=True), 1):
        where = f"in call {number}, run by the {executor.name} executor"
        if got.crashes:
            raise Mismatch("crash", where, got.crashes[0], "none") from RuntimeError(got.crashes[0])
        if is_refusal(got.error) or _error_types(got) != _error_types(want):
            raise Mismatch("exception", where, repr(got.error), repr(want.error)) from got.error
        if got.printed != want.printed:
            raise Mismatch("printed text", where, repr(got.printed), repr(want.printed))
        for path in want.facts | got.facts:
            if (found := got.facts.get(path)) != (wanted := want.facts.get(path)):
                raise Mismatch(_aspect(path, found, wanted), f"{path}, {where}", found, wanted)


def _error_types(call: Call) -> list[str]:
    return [cls.__name__ for cls in type(call.error).__mro__ if not cls.__module__.startswith("jitcore")]


def _aspect(path: str, got: str | None, want: str | None) -> str:
    owner = next((root for root in ("result", "error") if path.lstrip("<").startswith(root)), "state")
    if path.endswith(".__traceback__"):
        return f"traceback of {owner}"
    if got is None or want is None:
        return f"presence of {owner}"
    if got.startswith("<") and want.startswith("<"):
        return f"identity of {owner}"
    if got.split()[0] != want.split()[0]:
        return f"type of {owner}"
    return f"{'parts' if ' with ' in want else 'value'} of {owner}"


# Shrinking expressions


def _with_simpler_expressions(block: Block) -> Iterator[Block]:
    for position, statement in enumerate(block):
        simpler = [replace(statement, text=text) for text in _simpler_lines(statement.text)]
        simpler += [replace(statement, body=body) for body in _with_simpler_expressions(statement.body or ())]
        yield from ((*block[:position], other, *block[position + 1 :]) for other in simpler)


def _simpler_lines(line: str) -> Iterator[str]:
    """The line with an operand, a shorter display or a 1 in place of one expression. Loop headers do not parse."""
    try:
        tree = ast.parse(f"{line} pass" if line.startswith("if ") else line)
    except SyntaxError:
        return
    nodes = list(ast.walk(tree)) if "\n" not in line and not line.startswith("program") else []
    owners = [node.func for node in nodes if isinstance(node, ast.Call)]
    owners += [node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)]
    for node in nodes:
        match node:
            case _ if node in owners:
                options = []
            case ast.BinOp(a, _, b) | ast.IfExp(_, a, b) | ast.BoolOp(_, [a, b]):
                options = [f"({ast.unparse(operand)})" for operand in (a, b)]
            case ast.Tuple(items, ast.Load()) if len(items) > 1 and not line.startswith(("yield", "result")):
                options = [ast.unparse(ast.Tuple(items[:i] + items[i + 1 :])) for i in range(len(items))]
            case ast.Call() | ast.Compare() | ast.Attribute(ctx=ast.Load()) | ast.Subscript(ctx=ast.Load()):
                options = ["1"]
            case _:
                options = []
        yield from (line[: node.col_offset] + option + line[node.end_col_offset :] for option in options)
