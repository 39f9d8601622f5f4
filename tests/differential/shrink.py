"""Makes a failing program smaller by dropping calls, statements and outputs."""

import builtins
import dis
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace

from tests.differential.oracle import numpy_errors
from tests.differential.program import Program, Statement


def shrink(program: Program, still_fails: Callable[[Program], bool], budget: int = 80) -> Program:
    """The smallest failing program found with at most `budget` calls of `still_fails`."""
    tried = set()
    while len(tried) < budget:
        for candidate in _simpler_programs(program):
            if candidate in tried or not _is_well_formed(candidate):
                continue
            tried.add(candidate)
            if still_fails(candidate):
                program = candidate
                break
            if len(tried) == budget:
                break
        else:
            break
    return program


def _simpler_programs(program: Program) -> Iterator[Program]:
    if len(program.calls) > 1:
        for call in program.calls:
            yield replace(program, calls=(call,))
    for length in range(1, len(program.statements)):
        prefix = replace(program, statements=program.statements[:length])
        yield replace(prefix, outputs=tuple(prefix.variables))
    for statements in _simpler_blocks(program.statements):
        shorter = replace(program, statements=statements)
        defined = {*shorter.parameters, *shorter.variables}
        yield replace(shorter, outputs=tuple(name for name in program.outputs if name in defined))
    for dropped in program.outputs:
        yield replace(program, outputs=tuple(name for name in program.outputs if name != dropped))


def _simpler_blocks(block: tuple[Statement, ...]) -> Iterator[tuple[Statement, ...]]:
    for position, statement in reversed(list(enumerate(block))):
        before, after = block[:position], block[position + 1 :]
        yield before + after
        if statement.body:
            yield before + statement.body + after
            for body in _simpler_blocks(statement.body):
                yield (*before, replace(statement, body=body), *after)


def _is_well_formed(program: Program) -> bool:
    """Whether the program parses, reads no variable that was dropped, and keeps its helpers' results."""
    helpers = [statement for statement in program.statements if statement.is_helper]
    if not all(helper.body and helper.body[-1].text.startswith("return") for helper in helpers):
        return False
    try:
        module = program.load()
    except SyntaxError:
        return False
    return not _undefined_names(module) and not any(isinstance(error, NameError) for error in numpy_errors(program))


def _undefined_names(module: dict) -> set[str]:
    functions = [value for value in module.values() if inspect.isfunction(value) and value.__globals__ is module]
    instructions = (instruction for function in functions for instruction in dis.get_instructions(function))
    read = {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}
    return read - module.keys() - vars(builtins).keys()
