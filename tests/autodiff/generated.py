"""Random programs that mix writes, aliases, branches, loops and routines, differentiated in both modes.

Run many with `python -m tests.autodiff.generated 0 500`.
"""

import linecache
import random
import sys

import numpy as np

import jitcore
from jitcore.trace.tracer import Refused
from tests.autodiff.differences import compiled, sample

VECTORS, NUMBERS = "abc", "st"
SLICES = [("[1:]", "[:-1]"), ("[:-1]", "[1:]"), ("[::2]", "[1::2]"), ("[::-1]", ""), ("[k]", "[2:5]"), ("[:3]", "[k]")]


class Generator:
    """Vectors have 6 elements, `m` has 2 rows of them, `k` holds 3 indices and `n` is 3."""

    def __init__(self, seed):
        self.choice = random.Random(seed).choice
        self.counters = []

    def index(self):
        return self.choice(["0", "4", "k[1]", *self.counters, *(f"{i} - 1" for i in self.counters)])

    def number(self):
        v, w, s = self.choice(VECTORS), self.choice(VECTORS), self.choice(NUMBERS)
        element = f"{v}[{self.index()}]"
        return self.choice([s, element, f"np.sin({s} * {element})", f"np.cos({v} @ {w})", f"np.sin(m * {v}).mean()"])

    def vector(self):
        v, w = self.choice(VECTORS), self.choice(VECTORS)
        row = f"m[{self.index()} % 2]"
        if self.choice([True, False, False, False]):
            return self.routine(v, w)
        return self.choice([f"np.sin({v} * {w})", f"np.cos({v} + {self.number()})", f"np.sin({row} * {v}[::-1])"])

    def routine(self, v, w):
        """Each is analytic and real on real numbers, so that a step along the imaginary axis gives its derivative."""
        matrix = f"(np.sin(np.outer({v}, {w})) + 8 * np.eye(6))"
        return self.choice(
            [
                f"np.linalg.solve({matrix}, np.cos({w}))",
                f"np.linalg.inv({matrix})[{self.index()}]",
                f"np.sin({v}) * np.linalg.det({matrix} / 8)",
                f"np.sin(np.sort({v} * {self.number()} + np.arange(6) / 977))",
                f"convolve(np.sin({v}), np.cos({w})) / 6",
                f"vmap(lambda r: np.sin(r * {v}))(m).sum(axis=0)",
            ]
        )

    def simple(self):
        v, w, s = self.choice(VECTORS), self.choice(VECTORS), self.choice(NUMBERS)
        target, source = self.choice(SLICES)
        return self.choice(
            [
                f"{v} = {self.vector()}",
                f"{v} *= {self.vector()}",
                f"{v}{target} = np.sin({w}{source} * {self.number()})",
                f"{v}{target} += {w}{source} / 2",
                f"{v}[{self.index()}] = {self.number()}",
                f"{v}[{self.index()}] *= {self.number()}",
                f"{v}[: {self.choice(['n', *self.counters])}] *= {self.number()}",
                f"m[{self.index()} % 2] = {self.vector()}",
                f"m[:, {self.index()}] *= {self.number()}",
                f"{s} = {self.number()}",
                f"{s} += {self.number()}",
                f"{v}, {w} = {w}, {v}",
                self.choice([f"{v} = {w}", f"{v} = {w}[::-1]", f"{v} = m[1]", f"{v} = np.cumsum({w}) / 4"]),
            ]
        )

    def block(self, depth, length):
        lines = []
        for _ in range(length):
            kind = self.choice(["simple", "simple", "if", "for"]) if depth else "simple"
            if kind == "simple":
                lines.append(self.simple())
            elif kind == "if":
                lines += [f"if {self.number()} > 0.7123:", *self.inner(depth), "else:", *self.inner(depth)]
            else:
                stop = self.choice(["n", "n", *self.counters])
                self.counters.append(f"i{depth}")
                lines += [f"for i{depth} in range({stop}):", *self.inner(depth)]
                self.counters.pop()
        return lines

    def inner(self, depth):
        return [f"    {line}" for line in self.block(depth - 1, self.choice([1, 2, 3]))]


def convolve(x, y):
    return np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(y))


def convolve_by_sums(x, y):
    """A transform would mix the imaginary step with the real parts."""
    return sum(x[k] * np.roll(y, k) for k in range(len(x)))


def loop_over(fn):
    return lambda batch: np.array([fn(item) for item in batch])


def define(source, name, **names):
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), namespace := {"np": np, **names})
    return namespace["program"]


def both_modes(program):
    def derivatives(x, direction, *rest):
        return jitcore.grad(program)(x, *rest), jitcore.jvp(lambda x: program(x, *rest), (x,), (direction,))[1]

    return derivatives


def check(seed, run=compiled):
    """Whether the program was differentiated, which then must be right. Aliases can make it one that is refused."""
    first = "a, b, c, m, s, t = x * 1, x * x, np.sin(x), np.outer(x[:2], x), y * x[0], x[1]"
    last = "return np.sum(np.sin(a + 2 * b * c + m)) + s * t"
    source = "\n    ".join(["def program(x, y, k, n):", first, *Generator(seed).block(3, 3), last]) + "\n"
    name = f"<gradient program {seed}>"
    program = define(source, name, convolve=convolve, vmap=jitcore.vmap)
    plain = define(source, name, convolve=convolve_by_sums, vmap=loop_over)
    x, direction, rest = sample(6, seed=seed), sample(6, seed=seed + 1), (0.8, np.array([4, 1, 4]), 3)
    try:
        gradient, slope = run(both_modes(program))(x, direction, *rest)
    except (jitcore.CompileError, Refused) as error:
        if "under another shape or name" in str(error):
            return False
        raise
    # A step along the imaginary axis has no cancellation, so it stays accurate where a program is nearly chaotic.
    expected = np.array([plain(x + 1e-100j * unit, *rest).imag * 1e100 for unit in np.eye(6)])
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-7 * np.abs(expected).max(), err_msg=source)
    np.testing.assert_allclose(slope, expected @ direction, atol=1e-5 * np.abs(expected).max(), err_msg=source)
    return True


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:]))
    print(f"{sum(map(check, seeds))} of {len(seeds)} programs were differentiated, all correctly")
