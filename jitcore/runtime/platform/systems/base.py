"""What jitcore needs of an operating system."""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from jitcore.toolchain.builder import Function, Val
from jitcore.utils.machine import Cache

SEMAPHORE_WORDS = 6
STACK_BYTES = 8 << 20  # of a thread that we start. BLAS may run on it, and needs more than macOS or musl would give.


class System(ABC):
    """The methods that take a `Function` write native code into it. The others answer at once."""

    cuda_driver = "libcuda.so.1"

    @property
    def is_tested_on_hardware(self) -> bool:
        """With this processor, for every release."""
        return False

    def command_line(self, words: Sequence[str]) -> str:
        """As a user would type it into the system's shell."""
        return shlex.join(words)

    def usable_cpus(self) -> int:
        return os.cpu_count() or 1

    def caches(self) -> Iterable[Cache]:
        """Those of one core. It is always the same core, since the order of a sum may follow from their sizes."""
        return ()

    @abstractmethod
    def may_generate_code(self) -> bool:
        """Whether this process may make memory executable. LLVM aborts it where it may not."""

    # Time

    @abstractmethod
    def nanoseconds(self, fn: Function) -> Val:
        """The time on the clock of `time.perf_counter_ns`, which never goes back."""

    @abstractmethod
    def yield_core(self, fn: Function) -> None:
        """Let another thread have this core, if one is waiting for it."""

    @abstractmethod
    def nap(self, fn: Function, microseconds: int) -> None:
        """Leave the core for about so long, or less."""

    # Threads

    @abstractmethod
    def start_thread(self, fn: Function, main: Val, argument: Val) -> Val:
        """Run `ptr main(ptr argument)` on a thread that nobody joins and no signal reaches. Says if it started."""

    def cap_at_affinity(self, fn: Function, threads: Val) -> Val:
        """`threads`, or the number of CPUs that the calling thread may now use if that is less."""
        return threads

    @abstractmethod
    def make_semaphore(self, fn: Function, semaphore: Val) -> Val:
        """Set one up, at zero, in the `SEMAPHORE_WORDS` at that address. Says whether the system allowed it."""

    @abstractmethod
    def post(self, fn: Function, semaphore: Val) -> None: ...

    @abstractmethod
    def wait(self, fn: Function, semaphore: Val) -> None:
        """It may return early."""

    # Memory

    def advise_huge_pages(self, fn: Function, start: Val, length: Val) -> None:  # noqa: B027
        """Only where a program has to ask for them."""
