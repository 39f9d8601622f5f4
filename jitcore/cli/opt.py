"""`jitcore opt`: text IR in, text IR out."""

from __future__ import annotations

import argparse
import difflib
import inspect
import sys
from pathlib import Path

from jitcore.cli import FAILED, CommandError
from jitcore.driver.programs import compiler_for
from jitcore.ir.graph import Function
from jitcore.ir.text.parser import ParseError, parse_function
from jitcore.ir.verifier import InvalidIR, verify
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.pipeline import Pass, format_stage
from jitcore.settings import Settings
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.formatting import table

PASSES: dict[str, Pass] = {step.__name__: step for step in CPU_PIPELINE}


def run(options: argparse.Namespace) -> None:
    if options.list:
        print(table([(name, _summary(step)) for name, step in PASSES.items()], "<<"))
        return
    names = " ".join(options.passes or ()).replace(",", " ").split()
    passes = CPU_PIPELINE if options.passes is None else [_pass_named(name) for name in names]
    function = _read(options.file)
    for_host = compiler_for(Settings(options=Options(fastmath=options.fastmath))).options
    for step in passes:
        try:
            function = holds_compile_lock(step)(function, for_host)
            verify(function)
        except Exception as error:
            raise CommandError(
                f"{step.__name__} failed with {error!r}; it may need the passes that --list shows before it", FAILED
            ) from None
    print(format_stage(passes[-1].__name__ if passes else "", function, locations=not options.no_locations), end="")


def _summary(step: Pass) -> str:
    return (inspect.getdoc(inspect.getmodule(step)) or "").partition("\n")[0]


def _pass_named(name: str) -> Pass:
    if name not in PASSES:
        similar = difflib.get_close_matches(name, PASSES, 1)
        hint = f"did you mean {similar[0]}?" if similar else "--list shows them all"
        raise CommandError(f"there is no pass {name!r}; {hint}")
    return PASSES[name]


def _read(file: str) -> Function:
    name = "<stdin>" if file == "-" else file
    try:
        function = parse_function(sys.stdin.read() if file == "-" else Path(file).read_text(encoding="utf-8"), name)
        verify(function)
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeError:
        raise CommandError(f"{name} is not UTF-8 text") from None
    except (ParseError, InvalidIR) as error:
        raise CommandError(str(error)) from None
    return function
