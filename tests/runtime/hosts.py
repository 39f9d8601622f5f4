"""Host functions written with the builder, standing in for the code generator."""

from __future__ import annotations

import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling.abi import OWNER_BYTES, Array, Leaf, PythonScalar
from jitcore.runtime.calling.guards import Argument, Guard, Read
from jitcore.runtime.entry import Shortcut, Site, Variant
from jitcore.toolchain.builder import Function, Module, Operand, Val
from jitcore.toolchain.linker import Library
from jitcore.toolchain.target import compile_object, host
from jitcore.toolchain.types import F64, I32, I64, PTR, VOID, Type
from jitcore.utils.machine import MAX_THREADS

FLOAT64 = np.dtype(np.float64)
INT = PythonScalar(int)
VECTOR = Array(FLOAT64, 1)
WHOLE_VECTOR = Array(FLOAT64, 1, whole=True)
RETURN_VECTOR = Site((WHOLE_VECTOR,), Shortcut.SINGLE)


class Code:
    """A host function or a task under construction."""

    def __init__(self, fn: Function) -> None:
        self.fn, self.ctx, self.inputs = fn, fn.args[0], fn.args[1]

    def word(self, index: int, type: Type = I64) -> Val:
        return self.inputs.at(index, I64).load(type)

    def pack(self, *values: Operand) -> Val:
        words = self.fn.stack(f"[{len(values)} x i64]")
        for index, value in enumerate(values):
            words.at(index, I64).store(self.fn.value(I64, value))
        return words

    def support(self, name: str, result: Type, *args: Operand) -> Val:
        return self.fn.call(name, result, self.ctx, *(self.fn.value(I64, arg) for arg in args))

    def leave_if(self, condition: Val) -> None:
        with self.fn.when(condition):
            self.fn.ret(None if self.fn.result is VOID else 1)

    def allocate(self, size: Operand) -> Val:
        owner = self.support("jc_allocate", PTR, size)
        self.leave_if(owner.eq(0))
        return owner

    def release(self, owner: Val) -> None:
        self.support("jc_release", VOID, owner)

    def call(self, site: int, payload: Val) -> Val:
        result = self.fn.stack("[16 x i64]")
        self.leave_if(self.support("jc_call", I32, site, payload, result).ne(0))
        return result

    def give(self, site: int, payload: Val) -> None:
        self.support("jc_return", I32, site, payload)

    def fail(self, site: int, *values: Operand) -> None:
        self.support("jc_fail", VOID, site, self.pack(*values), len(values))

    def poll(self) -> None:
        self.leave_if(self.support("jc_poll", I32).ne(0))

    @contextmanager
    def parallel(self, environment: Val, count: Operand, grain: Operand) -> Iterator[tuple[Code, Val, Val]]:
        """The block writes the task, whose `word` reads the environment, for its range from begin to end."""
        module = self.fn.module
        task = module.define(f"task{len(module.functions)}", I32, [PTR, PTR, I64, I64])
        yield Code(task), task.args[2], task.args[3]
        task.ret(0)
        job = self.fn.symbol(task.name), environment, count, grain, MAX_THREADS, self.fn.value(I64, count) * 100, 0
        self.leave_if(self.support("jc_parallel", I32, *job).ne(0))


def data(owner: Val) -> Val:
    return owner.at(OWNER_BYTES)


def reads(*leaves: Leaf) -> list[Guard]:
    """Guards that read the arguments into consecutive words."""
    return [Read(Argument(i), leaf, sum(before.words for before in leaves[:i])) for i, leaf in enumerate(leaves)]


def link(write: Callable[[Code], object]) -> Library:
    module = Module()
    fn = module.define("host", VOID, [PTR, PTR], export=True)
    write(Code(fn))
    fn.ret()
    return Library(compile_object(str(module), host()), ["host"], entry.imports())


def variant(write: Callable[[Code], object], leaves: Sequence[Leaf], sites: Sequence[Site], **options: Any) -> Variant:
    library = link(write)
    return Variant((len(leaves), ()), reads(*leaves), code=library["host"], sites=sites, keep=library, **options)


def program(
    leaves: Sequence[Leaf], *sites: Site, **options: Any
) -> Callable[[Callable[[Code], object]], Callable[..., Any]]:
    """Turn a function that writes a host function into the compiled callable."""
    return lambda write: variant(write, leaves, sites, **options).call


def threaded_affine() -> Callable[..., Any]:
    """`a * 2 + 1` for a contiguous vector, on all threads."""

    @program([VECTOR], RETURN_VECTOR)
    def affine(code: Code) -> None:
        size = code.word(2)
        owner = code.allocate(size * 8)
        with code.parallel(code.pack(code.word(1), data(owner)), size, 8) as (task, begin, end):
            source, target = task.word(0, PTR), task.word(1, PTR)
            with task.fn.count(begin, end) as i:
                target.at(i, F64).store(source.at(i, F64).load(F64) * 2 + 1)
        code.give(0, code.pack(owner, data(owner), size, 1))

    return affine


def endless(*, threaded: bool) -> Callable[..., Any]:
    """A program that holds a block and polls for ever."""

    def spin(code: Code) -> None:
        code.allocate(100)
        with code.fn.loop():
            code.poll()

    def spin_in_tasks(code: Code) -> None:
        with code.parallel(code.inputs, 100, 1) as (task, _, _):
            spin(task)

    return program([])(spin_in_tasks if threaded else spin)


def run_script(source: str) -> str:
    """The output of a new interpreter, which must exit cleanly."""
    command = [sys.executable, "-c", "from tests.runtime.hosts import *\n" + textwrap.dedent(source)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
