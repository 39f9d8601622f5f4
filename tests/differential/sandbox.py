"""A child process for work that may crash or hang."""

import faulthandler
import gc
import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection

CALLS_PER_PROCESS = 3000  # compiled code may never be freed


class Died(Exception):
    """The child crashed or gave no answer in time."""


class Sandbox:
    """Runs picklable calls one at a time in a child process, which is replaced when it is lost."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._process = None
        self._calls = 0

    def call(self, fn: Callable, *args: object):
        if self._process is None:
            self._start()
        try:
            self._pipe.send((fn, args))
            if not self._pipe.poll(self._timeout):
                self.close()
                raise Died("hang")
            result = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            self.close()
            raise Died(f"crash: {signal.Signals(-code).name if code < 0 else f'exit status {code}'}") from None
        self._calls += 1
        if self._calls == CALLS_PER_PROCESS:
            self.close()
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process, self._calls = None, 0

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # the parent has threads, so it must not fork
        self._pipe, child_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(child_end,), daemon=True)
        self._process.start()
        child_end.close()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which reports what it has
    gc.set_threshold(20_000)  # tracing makes many objects that live on
    faulthandler.enable()  # a crash that does not happen again leaves no other trace
    while True:
        try:
            fn, args = pipe.recv()
        except EOFError:
            return
        if not gc.get_freeze_count():
            gc.freeze()  # what the first call has imported, which each collection would otherwise walk
        pipe.send(fn(*args))
