"""Compiles the parts of a module on several threads."""

from __future__ import annotations

import threading

from jitcore.toolchain.builder import Module
from jitcore.toolchain.target import Target, emit_object, machine, optimize
from jitcore.utils.locks import COMPILING

_LEAST_CHARACTERS = 10_000  # of IR for a thread, or starting LLVM once more costs what it saves


def compile_objects(module: Module, target: Target, threads: int) -> list[bytes]:
    """Object files that link to give the module. A function's code does not depend on how many there are."""
    texts = module.split(threads, _LEAST_CHARACTERS)
    with COMPILING:
        jobs = [_Job(text, target, worker) for worker, text in enumerate(texts)]
        try:
            for job in jobs[1:]:
                job.start_or_run()
            jobs[0].run()
            return [job.result() for job in jobs]
        except BaseException:
            machine.cache_clear()  # after Ctrl-C, a thread may go on using its own
            raise


class _Job(threading.Thread):
    def __init__(self, text: str, target: Target, worker: int) -> None:
        super().__init__(name="jitcore compiler")
        self._text, self._for = text, target
        self._processor = machine(target, worker=worker) if worker else machine(target)
        self._outcome: bytes | Exception = b""

    def start_or_run(self) -> None:
        try:
            self.start()
        except RuntimeError:  # the process may have no more threads
            self.run()

    def run(self) -> None:
        try:
            self._outcome = emit_object(optimize(self._text, self._for, self._processor), self._processor)
        except Exception as error:
            self._outcome = error

    def result(self) -> bytes:
        if self.ident is not None:
            self.join()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome
