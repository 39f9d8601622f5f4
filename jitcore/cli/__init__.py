"""The command line, with a module for each command.

It may import every other package. Each command imports what it needs, so that `--help` and `cache` start at once.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

import jitcore

BAD_INPUT = 2  # as argparse has it
FAILED = 1


class CommandError(Exception):
    """Ends the command with a message and no traceback."""

    def __init__(self, message: str, status: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.status = status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    options = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe's encoding lacks most letters that source may have
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        importlib.import_module(f"{__name__}.{options.command}").run(options)
        sys.stdout.flush()
    except CommandError as error:
        print(f"jitcore {options.command}: {error}", file=sys.stderr)
        return error.status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python's own last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jitcore", description=jitcore.__doc__)
    parser.add_argument("--version", action="version", version=f"jitcore {jitcore.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=f"example: jitcore {example}")

    demo = command("demo", "compile some examples, check them against NumPy and print the speed-ups", "demo")
    demo.add_argument("examples", nargs="*", metavar="EXAMPLE", help="the examples to run (default: all)")
    demo.add_argument("--quick", action="store_true", help="use small inputs")

    explain = command("explain", "show what a function compiles to", "explain model.py:layer 'f32[64,512]' eps=1e-5")
    explain.add_argument("target", metavar="FILE.py:FUNCTION", help="or MODULE:FUNCTION")
    explain.add_argument(
        "arguments",
        nargs="*",
        metavar="ARGUMENT",
        help="an array type such as f32[64,512], or a Python expression that may use np, rng and the file's names; "
        "either may follow NAME= (default: guessed from the signature)",
    )
    explain.add_argument("--show", metavar="STAGE", help="print the IR after this pass, or: trace, llvm, assembly")
    explain.add_argument("--html", metavar="PATH", help="also write the report as a web page")
    explain.add_argument("--device", help="compile for this device")
    explain.add_argument("--fastmath", action="store_true", help="as in jit(fastmath=True)")
    explain.add_argument("--any-size", action="store_true", help="as in jit(size_optimizations=False)")

    opt = command("opt", "run passes on text IR and print the result", "opt trace.ir --passes cse,dce")
    opt.add_argument("file", nargs="?", default="-", metavar="FILE", help="the IR (default: standard input)")
    opt.add_argument("--passes", nargs="*", metavar="PASS", help="names, by commas or spaces (default: the pipeline)")
    opt.add_argument("--list", action="store_true", help="list the passes instead")
    opt.add_argument("--no-locations", action="store_true", help="leave out loc(...)")
    opt.add_argument("--fastmath", action="store_true", help="as in jit(fastmath=True)")

    command("info", "show versions, the processor, threads and the cache", "info")

    cache = command("cache", "inspect or clear the disk cache", "cache clear")
    cache.add_argument("action", nargs="?", default="show", choices=["show", "list", "clear"])
    return parser
