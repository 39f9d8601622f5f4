"""`jitcore demo`: races the examples against NumPy."""

from __future__ import annotations

import argparse
import copy
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jitcore
from jitcore.cli import FAILED, CommandError
from jitcore.cli.demo_programs import EXAMPLES
from jitcore.cli.info import thread_count
from jitcore.runtime.platform import systems
from jitcore.toolchain import target
from jitcore.utils.formatting import count, duration

_ROW = "{:<20}{:>10}{:>10}{:>10}{:>12}  {}"
_SECONDS = 0.25  # for timing one function


def run(options: argparse.Namespace) -> None:
    if unknown := [name for name in options.examples if name not in EXAMPLES]:
        raise CommandError(f"there is no example {unknown[0]!r}; choose from {', '.join(EXAMPLES)}")
    threads = count(thread_count(), "thread")
    print(f"jitcore {jitcore.__version__} and NumPy {np.__version__} on {target.host().cpu}, {threads}\n")
    print(_ROW.format("example", "NumPy", "jitcore", "speed-up", "first call", "result"))
    speed_ups, wrong = [], []
    for name in options.examples or EXAMPLES:
        function, make_arguments = EXAMPLES[name]
        args = make_arguments(np.random.default_rng(0), 64 if options.quick else 1024)
        compiled = jitcore.jit(function, strict=True)
        first, result = _timed(compiled, args)
        same = _agrees(result, _timed(function, args)[1])
        before, after = (_best(f, args, 0 if options.quick else _SECONDS) for f in (function, compiled))
        speed_ups.append(before / after)
        wrong += [] if same else [name]
        cells = duration(before), duration(after), f"{before / after:.1f}x", duration(first)
        print(_ROW.format(name, *cells, "matches NumPy" if same else "DIFFERS"), flush=True)
    if wrong:
        raise CommandError(f"{', '.join(wrong)} did not match NumPy; please report it, with `jitcore info`", FAILED)
    print(f"\n{statistics.geometric_mean(speed_ups):.1f}x as fast as NumPy (geometric mean), on unchanged code.")
    print(f'See how: {_command()} explain jitcore.cli.demo_programs:softmax "f32[4096,1024]"')


def _command() -> str:
    """As the user has just run it, which is the one way that is known to work."""
    script = Path(sys.argv[0])
    if script.stem != "jitcore":
        return systems.HOST.command_line([sys.executable, "-m", "jitcore"])
    return "jitcore" if shutil.which("jitcore") == sys.argv[0] else systems.HOST.command_line(sys.argv[:1])


def _timed(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[float, Any]:
    args = copy.deepcopy(args)  # some examples write to theirs
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def _best(function: Callable[..., Any], args: tuple[Any, ...], seconds: float) -> float:
    deadline, best = time.perf_counter() + seconds, _timed(function, args)[0]
    while time.perf_counter() < deadline:
        best = min(best, _timed(function, args)[0])
    return best


def _agrees(result: Any, expected: Any) -> bool:
    if (type(result), result.dtype, result.shape) != (type(expected), expected.dtype, expected.shape):
        return False
    tolerance = 100 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    return bool(np.allclose(result, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean()))
