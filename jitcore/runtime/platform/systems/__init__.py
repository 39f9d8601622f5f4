"""All that depends on the operating system: one interface, in `base`, and a file for each system.

It may import `toolchain` and `utils`.
"""

from __future__ import annotations

import sys

from jitcore.runtime.platform.systems.base import System
from jitcore.runtime.platform.systems.linux import Linux
from jitcore.runtime.platform.systems.macos import MacOS
from jitcore.runtime.platform.systems.posix import Posix
from jitcore.runtime.platform.systems.windows import Windows

SUPPORTED: dict[str, type[System]] = {"linux": Linux, "darwin": MacOS, "win32": Windows}

HOST = SUPPORTED.get(sys.platform, Posix)()  # on any other, it only answers questions
