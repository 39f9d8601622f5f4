"""Prints the fixed costs of the runtime. Run it as `python -m bench.overheads`."""

import time
import timeit

import numpy as np

from jitcore.runtime import entry, threads
from jitcore.runtime.calling.guards import Attribute, Is, Known, Layout, Packing
from jitcore.toolchain.types import F64, PTR
from tests.runtime.hosts import INT, RETURN_VECTOR, VECTOR, data, link, program, reads

REPEATS = 1000  # of an operation inside one native call


def nanoseconds(call, argument, number):
    timer = timeit.Timer("call(argument)", globals={"call": call, "argument": argument})
    return min(timer.repeat(50, number)) / number * 1e9


def affine(code):
    size, lanes = code.word(2), 4
    owner = code.allocate(size * 8)
    with code.fn.count(0, size, lanes) as i:
        data(owner).at(i, F64).store(code.word(1, PTR).at(i, F64).load(F64.with_lanes(lanes)) * 2 + 1)
    code.give(0, code.pack(owner, data(owner), size, 1))


def whole_call(extra_guards):
    library = link(affine)
    guards = [Is(Attribute(Known(affine), "__code__"), affine.__code__), *extra_guards]
    guards += [*reads(VECTOR), Layout(0, 1, (0,), Packing.DENSE)]
    variant = entry.Variant((1, ()), guards, code=library["host"], sites=[RETURN_VECTOR], keep=library)
    return nanoseconds(variant.call, np.ones(16), 10_000)


def operation(write, argument):
    @program([INT])
    def repeat(code):
        with code.fn.count(0, REPEATS):
            write(code)

    return nanoseconds(repeat, argument, 5) / REPEATS


def temporary(code):
    code.release(code.allocate(code.word(0)))


def empty_job(code):
    with code.parallel(code.inputs, code.word(0), 1):
        pass


def main():
    start = time.perf_counter()
    entry.load_support()
    print(f"{(time.perf_counter() - start) * 1e3:6.0f} ms  compiling and linking the support module")
    attributes = [Is(Attribute(Known(np), name), getattr(np, name)) for name in ("sin", "cos", "exp", "log", "sqrt")]
    costs = {
        "a * 2 + 1 on 16 floats": whole_call([]),
        "the same, with five more guards on module attributes": whole_call(attributes),
        "allocating and releasing 100 bytes": operation(temporary, 100),
        "allocating and releasing 1 MB": operation(temporary, 2**20),
        "a poll": operation(lambda code: code.poll(), 0),
        f"an empty job on {threads.get_num_threads()} threads": operation(empty_job, 1000),
    }
    for label, cost in costs.items():
        print(f"{cost:6.0f} ns  {label}")


if __name__ == "__main__":
    main()
