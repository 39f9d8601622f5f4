"""Time loops put together at random, in integers so that a missing barrier or a reused buffer shows exactly."""

import random
import runpy
import types

import numpy as np
import pytest

from tests.backends.cuda.test_time_loops import check

STATEMENTS = [
    "{a}[1:-1] = ({b}[2:] + {c}[:-2]) % 97",
    "{a} = (np.roll({b}, 3) + {c}[::-1] + s) % 89",
    "{a}, {b} = {b}, {a}",
    "{a}[:3] = {b}[-3:]",
    "{a}[t % 7] = {b}[-2] + 1",
    "{a}[:] = {b}[({c} + t) % 11]",
    "s = (s + {a}[5]) % 83",
    "s = ({a}.{reduce}() + s) % 79",
    "state.total, state.last = s, {a}",
    "log.append(s)",
]
BLOCKS = ["if s % 2:", "if t % 3 == 1:", "for _ in range(2):"]
EXITS = ["if s == 7 and t > 3: break", "if s == 9 and t > 4: return a, t", "if s == 5: continue"]


def generate(seed, cheap):
    rng = random.Random(seed)

    def statement():
        a, b, c = rng.sample("abc", 3)
        templates = [x for x in STATEMENTS if not (cheap and "reduce" in x)]
        return rng.choice(templates).format(a=a, b=rng.choice([a, b]), c=c, reduce=rng.choice(["sum", "max", "argmin"]))

    body = ["a[2:] = (a[2:] + b[:-2]) % 101"]
    for _ in range(rng.randint(2, 5)):
        body += rng.choice([[statement()], [statement()], [rng.choice(BLOCKS), f"    {statement()}"]])
    body += [*rng.sample(EXITS, rng.randint(0, 1)), statement()]
    header = rng.choice([["for t in range(steps):"], ["while t < steps:", "    t += 1"]])
    lines = ["s, t, log = np.int64(1), 0, []", *header, *(f"    {line}" for line in body), "return a, b, c, s, log"]
    return "import numpy as np\ndef loop(a, b, c, steps, state):\n" + "".join(f"    {line}\n" for line in lines)


def check_seed(seed, length, steps, folder):
    def arguments():
        a, b, c = (x.copy() for x in np.random.default_rng(seed).integers(0, 99, (3, length)))
        return a, b, c, steps, types.SimpleNamespace(total=np.int64(0), last=a)

    (path := folder / "loop.py").write_text(generate(seed, cheap=length < 100))
    check(runpy.run_path(path)["loop"], arguments)


@pytest.mark.parametrize("seed", range(3))
def test_on_the_simulator(seed, short_rounds, tmp_path):
    check_seed(seed, 12, 6, tmp_path)


@pytest.mark.parametrize("seed", range(90))
def test_on_a_gpu(seed, gpu, tmp_path):
    check_seed(seed, (1500, 30_011, 200_000)[seed % 3], 60, tmp_path)
