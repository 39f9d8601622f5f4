"""Compiles the parts of a module on several threads."""

from __future__ import annotations

import functools
import threading
from contextlib import suppress

from jitcore.toolchain.builder import Module, Part
from jitcore.toolchain.target import Target, compile_part
from jitcore.utils.locks import COMPILING

_LEAST_CHARACTERS = 6_000  # of IR for a thread, or starting LLVM once more costs what it saves
_PATIENCE = 1  # seconds, after which a forked child sees that it has no such thread


def compile_objects(module: Module, target: Target, threads: int) -> list[bytes]:
    """Object files that link to give the module. A function's code does not depend on how many there are."""
    jobs = [_Job(part, target) for part in module.split(threads, _LEAST_CHARACTERS)]
    with COMPILING:
        try:
            with suppress(RuntimeError):  # the process may have no more threads
                for job in jobs[1:]:
                    job.start()
            return [job.result() for job in jobs]
        finally:
            for job in jobs:  # after Ctrl-C too, so that no fork comes while a thread is inside LLVM
                job.wait()


class _Job(threading.Thread):
    def __init__(self, part: Part, target: Target) -> None:
        super().__init__(name="jitcore compiler")
        self._compile = functools.partial(compile_part, part.text, target, 0 if part.is_cold else 2)
        self._code: bytes | None = None
        self._done = threading.Event()

    def run(self) -> None:
        with suppress(Exception):  # `result` tries again, and raises where the caller sees it
            self._code = self._compile()
        self._done.set()

    def wait(self) -> None:
        """Not `join`, which before Python 3.13 takes the thread for ended once Ctrl-C has interrupted it."""
        while self.is_alive() and not self._done.wait(_PATIENCE):
            pass

    def result(self) -> bytes:
        """Compiled by the caller if no thread has done so: none was started, or a signal handler has forked since."""
        self.wait()
        return self._code or self._compile()
