"""Makes a failing program smaller, one simplification at a time."""

import builtins
import dis
import itertools
import types
from collections.abc import Callable, Iterator
from dataclasses import replace

from tests.differential.program import Program, Statement, load

CLAUSES = ("elif ", "else:", "except", "finally:")  # which continue the statement before them

Block = tuple[Statement, ...]


def shrink(program: Program, still_fails: Callable[[Program], bool], budget: int = 250) -> Program:
    """The smallest failing program found with at most `budget` calls of `still_fails`."""
    tried, start = set(), 0
    while True:
        # What did not help before the last success seldom does after it, so it is tried last.
        candidates = list(enumerate(program.simpler()))
        for position, candidate in candidates[start:] + candidates[:start]:
            if candidate in tried:
                continue
            tried.add(candidate)
            if not _is_well_formed(candidate):
                continue
            if (budget := budget - 1) < 0:
                return program
            if still_fails(candidate):
                program, start = candidate, position
                break
        else:
            return program


def simpler_blocks(block: Block) -> Iterator[Block]:
    """The block without one statement or clause, or with a body in place of a compound statement, at any depth."""
    for position, statement in reversed(list(enumerate(block))):
        before, after = block[:position], block[position + 1 :]
        rest = tuple(itertools.dropwhile(lambda following: following.text.startswith(CLAUSES), after))
        yield before + rest
        yield before + after
        if statement.body:
            yield before + statement.body + rest
            for body in simpler_blocks(statement.body):
                yield (*before, replace(statement, body=body), *after)


def _is_well_formed(program: Program) -> bool:
    """Whether the program gets as far as its calls, ends them, and reads no global that was dropped."""
    try:
        source = program.source()
        module, errors = load(source), program.errors()
    except Exception:
        return False
    instructions = list(_instructions(compile(source, "<candidate>", "exec")))
    read, written = ({i.argval for i in instructions if i.opname == name} for name in ("LOAD_GLOBAL", "STORE_GLOBAL"))
    return read <= {*module, *written, *vars(builtins)} and RecursionError not in map(type, errors)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
