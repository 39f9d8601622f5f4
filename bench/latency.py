"""Prints how long a user waits for a first result: from a short script, whole programs, and a large one beside JAX."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.harness.suites import SUITES

SCRIPT = """
import numpy as np
{}
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

assert softmax(np.ones((100, 64)))[0, 0] == 1 / 64
"""
PROGRAM = """
import time
import jitcore
from bench.harness.suites import CASES

case = CASES[{!r}]
for function in (case.fn, jitcore.jit(case.fn, strict=True, cache=False)):
    args = case.arguments(1)
    start = time.perf_counter()
    function(*args)
    print(time.perf_counter() - start)
"""
STEP = """
import sys, time
import {0}
from bench.cases import transformer

args = transformer.arguments({1})
expected = transformer.loss(*args)
if "jax" in sys.modules:
    transformer.np, args = jax.numpy, jax.tree.map(jax.numpy.array, args)
step = {0}.jit(transformer.training_step({0}.value_and_grad))
start = time.perf_counter()
loss = float(step(*args)[0])
print(time.perf_counter() - start)
assert abs(loss - expected) < 1e-3
"""


def run(source: str, folder: str) -> tuple[float, str]:
    """The time that a new process takes, with its cache in the folder, and what it prints."""
    (path := Path(folder, "script.py")).write_text(source)
    search = os.pathsep.join([str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"JITCORE_CACHE_DIR": folder, "PYTHONPATH": search}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # as in an installation, which has its bytecode
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, path], env=environment, text=True)
    return time.perf_counter() - start, output


def script_times(rounds: int) -> dict[str, float]:
    """The least seconds. The two take turns, since a machine can be slow for longer than either takes."""
    plain, jitted = SCRIPT.format(""), SCRIPT.format("import jitcore\n@jitcore.jit")
    with tempfile.TemporaryDirectory() as folder:
        cold = run(jitted, folder)[0]
        numpy, warm = zip(*((run(plain, folder)[0], run(jitted, folder)[0]) for _ in range(rounds)), strict=True)
    return {"NumPy": min(numpy), "warm cache": min(warm), "empty cache": cold}


def median_first_calls() -> tuple[float, float]:
    """The seconds under NumPy, and with compiling, when each program has a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [map(float, run(PROGRAM.format(name), folder)[1].split()) for name in SUITES["programs"]]
    numpy, ours = map(statistics.median, zip(*rows, strict=True))
    return numpy, ours


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.latency", description=__doc__)
    parser.add_argument("--layers", type=int, default=8, help="of the transformer, or 0 to leave it out")
    parser.add_argument("--jax", action="store_true", help="time the transformer under jax.jit too")
    parser.add_argument("--programs", action="store_true", help="time the first call of each whole program too")
    options = parser.parse_args()
    times = script_times(10)
    for name, seconds in times.items():
        print(f"{seconds:6.3f} s  a script with one softmax, {name} ({seconds / times['NumPy']:.2f}x)")
    if options.programs:
        numpy, ours = median_first_calls()
        print(f"{ours:6.3f} s  the median first call of the programs ({ours / numpy:.2f}x NumPy's {numpy:.3f} s)")
    rounds = [("jitcore", ", empty cache"), ("jitcore", ", warm cache"), *[("jax", "")] * options.jax]
    with tempfile.TemporaryDirectory() as folder:
        for name, state in rounds if options.layers else ():
            seconds = float(run(STEP.format(name, options.layers), folder)[1])
            print(f"{seconds:6.3f} s  the first training step of {options.layers} layers, {name}{state}")


if __name__ == "__main__":
    main()
