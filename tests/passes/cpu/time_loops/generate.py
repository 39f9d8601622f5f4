"""Random time loops, made of the statements that people write in simulations. Their results are exact."""

import random
import textwrap

import numpy as np

FIELDS = "uvw"
SHORT_STEPS = 13  # the length of `amplitude`, so that a loop which indexes it fails in that step


class Simulation:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.seed, self.rank = seed, rng.choice([1, 1, 2, 2, 2, 3])
        self.order = "F" if self.rank > 1 and rng.random() < 0.15 else "C"
        self.is_symbolic = rng.random() < 0.3
        self.shape = (rng.randint(40, 150), *(rng.randint(8, 11) for _ in range(self.rank - 1)))
        self.shape = (self.shape[0] // 2,) * 2 if self.rank == 2 and rng.random() < 0.3 else self.shape
        self.shape = self.shape[::-1] if self.order == "F" else self.shape
        kinds = [self.update] * 5 + [self.boundary] * 4 + [self.point, self.record, self.swap, self.leave]
        self.statements = [self.update(), *(rng.choice(kinds)() for _ in range(rng.randint(0, 5)))]
        if rng.random() < 0.25:  # it keeps the steps apart
            self.statements.append(f"probe[t] = np.abs({self.field()} - c).max() + (u > 0.5).sum()")
        self.is_while = rng.random() < 0.25

    def source(self):
        head = "while time < steps * 0.5:" if self.is_while else "for _ in range(steps):"
        body = textwrap.indent("\n".join([*self.statements, "t, time = t + 1, time + 0.5"]), " " * 8)
        return (
            f"def simulate(u, v, w, c, amplitude, probe, frames, steps):\n    t, time = 0, 0.0\n    {head}\n{body}\n"
            f"    return {self.rng.choice(['u', 'u, v, w', 'v, t, time'])}\n"
        )

    def arguments(self, steps, shape=None):
        shape, rng = shape or self.shape, np.random.default_rng(self.seed)
        grids = (np.asarray(rng.random(shape), order=self.order) for _ in range(4))
        return *grids, rng.random(SHORT_STEPS), np.zeros(100), np.zeros((4, *shape)), steps

    def field(self):
        return self.rng.choice(FIELDS)

    def stencil(self, source):
        """The slices of the interior, and a mean of neighbours for it."""
        borders = [self.rng.choice([(1, 1), (1, 1), (1, 0), (0, 1), (2, 2), (0, 0), (2, 1)]) for _ in range(self.rank)]

        def shifted(offsets):
            parts = (f"{low + k or ''}:{k - high or ''}" for (low, high), k in zip(borders, offsets, strict=True))
            return f"[{', '.join(parts)}]"

        inner = shifted([0] * self.rank)
        terms = [source + shifted([self.rng.randint(-low, high) for low, high in borders]) for _ in range(3)]
        return inner, f"0.24 * ({' + '.join(terms)} + {self.rng.choice('uvwc')}{inner})"

    def update(self):
        rng, a, b, axis = self.rng, self.field(), self.field(), self.rng.randrange(self.rank)
        inner, mean = self.stencil("SOURCE")
        above, middle, below = (f"[{':, ' * axis}{part}]" for part in (":-2", "1:-1", "2:"))
        even, odd, shifted = (f"[{':, ' * axis}{part}:2]" for part in (":-2", "1:-1", "2:"))
        widths, mode = [(k == axis,) * 2 for k in range(self.rank)], rng.choice(["edge", "wrap", "reflect", "constant"])
        forms = [
            f"{a}{inner} = {mean.replace('SOURCE', a)}",
            f"{a}{inner} = {mean.replace('SOURCE', b)}",
            f"{a}{inner} = {mean.replace('SOURCE', b)}\n{a}, {b} = {b}, {a}",
            f"old = {a}.copy()\n{a}{inner} = {mean.replace('SOURCE', 'old')}\n{b} += 0.01 * old",
            f"old = {a}.copy()\n{a}{inner} = {mean.replace('SOURCE', 'old')}\n{self.boundary()}",
            f"new = {a}.copy()\nnew{inner} = {mean.replace('SOURCE', a)}\n{b}, {a} = {a}, new",
            f"{b}[:] = {a}\n{a}{inner} = {mean.replace('SOURCE', b)}",
            f"{a} = 0.5 * (np.roll({a}, {rng.choice([1, 2])}, {axis}) + np.roll({b}, -1, {axis}))",
            f"{a} += 0.1 * (np.roll({b}, {rng.choice([1, -1, -3])}, {axis}) - {a})",
            f"{a}{odd} = 0.5 * ({a}{even} + {b}{shifted})\n{a}{shifted} = 0.9 * {a}{odd}",
            f"wide = np.pad({a}, {np.array(widths, int).tolist()}, {mode!r})\n{a} = 0.5 * (wide{above} + wide{below})",
            f"flux = np.sqrt(abs(np.diff({a}, 1, {axis})) / 7)\n{a}{middle} += np.diff(flux, 1, {axis}) / 9",
        ]
        return rng.choice(forms)

    def boundary(self):
        rng, a, before = self.rng, self.field(), ":, " * self.rng.randrange(self.rank)
        target, source = rng.choice([(0, 1), (-1, -2), (0, -2), (-1, 1), (1, 3), (0, -1)])
        forms = [
            f"{a}[{before}{target}] = {a}[{before}{source}]",
            f"{a}[{before}{target}] = 0.5 * {self.field()}[{before}{source}] + 0.01 * t",
            f"{a}[{before}{target}] = 0",
            f"{a}[{before}{rng.choice([':5', '-6:'])}] *= 0.9",
        ]
        return rng.choice(forms)

    def element(self, array):
        return f"{array}[{', '.join(str(self.rng.randrange(-n, n)) for n in self.shape)}]"

    def point(self):
        target = self.element(self.field())
        return f"{target} += {self.rng.choice(['0.01 * time', '0.1 * amplitude[t % 7]', self.element(self.field())])}"

    def record(self):
        a = self.field()
        forms = [
            f"probe[t] = {self.element(a)}",
            f"probe[t] = np.abs({a} - {self.field()}).max()",
            f"if t % 5 == 2:\n    frames[t % 4] = {a}",
        ]
        return self.rng.choice(forms)

    def swap(self):
        return self.rng.choice(["u, v = v, u", "u, v, w = v, w, u", "if t % 3 == 0:\n    v, w = w, v"])

    def leave(self):
        forms = [
            f"{self.field()}[0] = amplitude[t]",
            "if t == 11:\n    raise ValueError('too late')",
            f"if t == 12:\n    return {self.field()}",
            f"if np.abs(u - v).max() < 0.3:\n    {self.rng.choice(['break', 'return u'])}",
        ]
        return self.rng.choice(forms)
