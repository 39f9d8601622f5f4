"""Random programs that mix writes, aliases, branches, loops, lists, draws and routines, under each transformation.

Run many with `python -m tests.autodiff.generated 0 500`, which takes the first seed and the one after the last.
"""

import argparse
import collections
import linecache
import random
import sys
import traceback

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

import jitcore
from tests.autodiff.differences import compiled, sample
from tests.support.interpreted import interpreted

VECTORS, NUMBERS = "abc", "st"
SLICES = [("[1:]", "[:-1]"), ("[:-1]", "[1:]"), ("[::2]", "[1::2]"), ("[::-1]", ""), ("[k]", "[2:5]"), ("[:3]", "[k]")]

# Of vectors `v` and `w`. None depends on the sign or phase that a factorisation gives a column.
ROUTINES = [
    "la.solve(square({v}), tall({w}))",
    "la.inv(square({v}) + 1j * square({w})).imag",
    "la.det(square({v}) / 4)",
    "la.det(np.outer({v}[:4], {w}[:4]) / 8 + np.diag({w}[2:]))",
    "la.slogdet(square({v}))[1]",
    "la.cholesky(square({v}))",
    "sl.cho_solve(sl.cho_factor(square({v})), {w}[:3])",
    "sl.solve_triangular(square({v}), {w}[:3], trans=1)",
    "sl.lu_solve(sl.lu_factor(square({v})[::-1]), {w}[:3])",
    "sl.solve_banded((1, 1), square({v})[::-1] + np.array([[0], [9], [0]]), {w}[:3])",
    "sl.expm(square({v}) / 8)",
    "la.eigh(square({v}))[1] ** 2",
    "la.eigvalsh(square({v}) + 0.5j * np.tri(3, k=-1) * np.sin({w}[0]))",
    "sl.eigvalsh(square({v}), square({w})[::-1, ::-1])",
    "sl.solve_sylvester(square({v}), square({w}), np.outer({v}[:3], {w}[:3]))",
    "signal.lfilter({v}[:2], [3, np.sin({w}[0])], {w})",
    "la.svd(tall({v}))[0] ** 2",
    "la.svdvals(tall({v}) + 0.5j * tall({w}))",
    "la.qr(tall({v}))[0] ** 2",
    "la.lstsq(tall({v}), {w}[:3])[0]",
    "la.pinv(tall({v}))",
    "np.sort({v} + np.arange(6) / 97)",
    "np.quantile({v} + np.arange(6) / 97, 0.3)",
    "np.fft.irfft(np.fft.rfft({v}) * np.fft.rfft({w})) / 6",
    "np.fft.fft2(tall({v}) + 1j * tall({w})).real / 4",
    "scipy.fft.dct({v}) / 4",
    "special.gammaln(np.sin({v}) + 2) + special.erf({w})",
    "special.jv(2, {v}) + special.digamma(np.sin({w}) + 2)",
    "special.logsumexp({v} * {w})",
    "stats.norm({v}, np.sin({w}) + 2).logpdf(0.5)",
    "vmap(lambda r: np.sin(r * {v}))(m).sum(axis=0)",
    "softened({v} * {w})",
]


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
        rare = self.choice([f"np.sin(m * {v}).mean()", f"np.sin({s} + rng.normal())", "seen[-1]", f"np.sin({v}.max())"])
        return self.choice([s, element, f"np.sin({s} * {element})", f"np.cos({v} @ {w})", rare])

    def vector(self):
        v, w = self.choice(VECTORS), self.choice(VECTORS)
        row = f"m[{self.index()} % 2]"
        routine = f"spread({self.choice(ROUTINES).format(v=v, w=w)})"
        rare = self.choice([f"np.sin({v} + rows[-1])", f"np.sin({v} * rng.normal(size=6))"])
        sums = f"np.cos({v} + {self.number()})"
        return self.choice([f"np.sin({v} * {w})", sums, f"np.sin({row} * {v}[::-1])", routine, routine, rare])

    def simple(self):
        v, w, s = self.choice(VECTORS), self.choice(VECTORS), self.choice(NUMBERS)
        target, source = self.choice(SLICES)
        columns = [f"m[:, {self.index()}]"] * 3 + ["m.flat[::5]"]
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
                f"{self.choice(columns)} *= {self.number()}",
                f"{s} = {self.number()}",
                f"{s} += {self.number()}",
                f"{v}, {w} = {w}, {v}",
                self.choice([f"seen.append({self.number()})", f"rows.append({self.vector()})"]),
                self.choice(
                    [f"{v} = np.cumsum({w}) / 4", self.choice([f"{v} = {w}", f"{v} = {w}[::-1]", f"{v} = m[1]"])]
                ),
            ]
        )

    def block(self, depth, length):
        lines = []
        for _ in range(length):
            kind = (
                self.choice(["simple", "simple", "simple", "simple", "if", "for", "for", "while"])
                if depth
                else "simple"
            )
            counter = f"i{depth}"
            if kind == "simple":
                lines.append(self.simple())
            elif kind == "if":
                lines += [f"if {self.number()} > 0.7123:", *self.inner(depth), "else:", *self.inner(depth)]
            elif kind == "for":
                lines.append(f"for {counter} in range({self.choice(['n', 'n', *self.counters])}):")
                lines += self.inner(depth, counter)
            else:
                lines += [f"{counter} = 0", f"while {counter} < n and {self.number()} > 0.1234:"]
                lines += [*self.inner(depth, counter), f"    {counter} += 1"]
        return lines

    def inner(self, depth, *counter):
        outer, self.counters = self.counters, [*self.counters, *counter]
        lines = self.block(depth - 1, self.choice([1, 1, 2, 3]))
        self.counters = outer
        return [f"    {line}" for line in lines]

    def program(self):
        body = self.block(self.choice([1, 2, 2, 3]), self.choice([2, 3]))
        lines, terms = ["a, b, c, m, s, t = x * 1, x * x, np.sin(x), np.outer(x[:2], x), y * x[0], x[1]"], ["s * t"]
        for name, start, term in [
            ("rng", "np.random.default_rng(0)", "rng.normal() * x[2]"),
            ("seen", "[x[3]]", "np.sin(sum(seen))"),
            ("rows", "[np.cos(x)]", "np.sum(np.array(rows) ** 2)"),
        ]:
            if any(name in line for line in body):
                lines.append(f"{name} = {start}")
                terms.append(term)
        terms.append(self.choice(["np.sum(np.sin(a + 2 * b * c + m))", "np.sum(np.sin(a + 2 * b * c))"]))
        return "\n    ".join(["def program(x, y, k, n):", *lines, *body, f"return {' + '.join(terms)}"]) + "\n"


# What the programs call


def tall(v):
    return np.sin(v).reshape(3, 2) + np.array([[7, 0], [0, 3], [0, 0]])


def square(v):
    """Either triangle stands for a positive definite matrix, whose eigenvalues lie well apart."""
    return np.sin(np.outer(v[:3], v[3:])) + np.diag(np.array([3, 8, 13]))


def spread(x):
    return np.sin(np.ravel(x)[np.arange(6) * 7 % np.size(x)] + np.arange(6))


@jitcore.custom_vjp
def softened(x):
    return np.arctan(x)


softened.defvjp(lambda x: (softened(x), x * 1), lambda x, g: (g / (1 + x * x),))


def loop_over(fn):
    return lambda batch: np.array([fn(item) for item in batch])


def define(source, name, vmap):
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    modules = {
        "la": np.linalg,
        "sl": scipy.linalg,
        "special": scipy.special,
        "stats": scipy.stats,
        "signal": scipy.signal,
    }
    exec(compile(source, name, "exec"), namespace := globals() | modules | {"vmap": vmap})
    return namespace["program"]


# The checks. Each transformation gives a derivative along one direction, in two ways.


class Line:
    """A program along a line, from a point."""

    def __init__(self, plain, seed):
        self.plain, self.rest = plain, (0.8, np.array([4, 1, 4]), 3)
        self.x, self.direction = sample(6, seed=seed), sample(6, low=-1, seed=seed + 1)

    def at(self, distance):
        return self.plain(self.x + distance * self.direction, *self.rest)

    def derivative(self, order):
        """By differences, with the error that they may have. None where steps of two sizes disagree, as at a kink."""
        step, accuracy = (1e-6, 1e-6) if order == 1 else (1e-4, 1e-4)
        middle, ends = self.at(0), [(self.at(h), self.at(-h), h) for h in (step, 2 * step)]
        fine, coarse = ((hi - lo) / (2 * h) if order == 1 else (hi - 2 * middle + lo) / h**2 for hi, lo, h in ends)
        margin = accuracy * (1 + abs(fine))
        return (fine, margin) if abs(fine - coarse) < margin else None


def both_modes(program):
    def derivatives(x, direction, *rest):
        return jitcore.grad(program)(x, *rest) @ direction, jitcore.jvp(
            lambda x: program(x, *rest), (x,), (direction,)
        )[1]

    return derivatives


def in_batches(program):
    """The other item comes first, and takes its own path."""

    def derivatives(x, direction, *rest):
        batch, axes = np.stack([x[::-1], x]), (0, None, None, None)
        inner = jitcore.vmap(jitcore.grad(program), axes)(batch, *rest)
        outer = jitcore.grad(lambda batch: jitcore.vmap(program, axes)(batch, *rest).sum())(batch)
        return inner[1] @ direction, outer[1] @ direction

    return derivatives


def twice(program):
    def derivatives(x, direction, *rest):
        inner = jitcore.jvp(lambda x: jitcore.grad(program)(x, *rest), (x,), (direction,))[1]
        outer = jitcore.grad(lambda x: jitcore.jvp(lambda x: program(x, *rest), (x,), (direction,))[1])(x)
        return inner @ direction, outer @ direction

    return derivatives


def check(seed, run=compiled, transform=None):
    """What became of the program. It raises if that was wrong."""
    transform = transform or (twice if seed % 20 == 3 else in_batches if seed % 10 == 7 else both_modes)
    source, name = Generator(seed).program(), f"<gradient program {seed}>"
    line = Line(define(source, name, loop_over), seed)
    if (expected := line.derivative(2 if transform is twice else 1)) is None:
        return "not smooth"
    first, second = run(transform(define(source, name, jitcore.vmap)))(line.x, line.direction, *line.rest)
    np.testing.assert_allclose(first, second, rtol=1e-8, atol=1e-9, err_msg=source)
    np.testing.assert_allclose(first, expected[0], rtol=0, atol=expected[1], err_msg=source)
    return "right"


def on_gpu(fn):
    return compiled(fn, device="cuda")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.autodiff.generated", description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument(
        "--native", type=int, default=101, help="one program in so many is compiled, and not interpreted"
    )
    parser.add_argument("--gpu", action="store_true", help="compile those for the GPU")
    options, outcomes = parser.parse_args(), collections.Counter()
    for seed in range(options.start, options.stop):
        run = interpreted if seed % options.native else on_gpu if options.gpu else compiled
        try:
            outcomes[check(seed, run)] += 1
        except Exception:
            outcomes["wrong"] += 1
            print(f"seed {seed}:\n{Generator(seed).program()}{traceback.format_exc(-3)[:3000]}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return int("wrong" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
