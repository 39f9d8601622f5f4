"""Marks for tests that not every system can run."""

import os
import platform
import sys

import pytest

IS_EMULATED = "JITCORE_EMULATED" in os.environ  # as tools/emulate.py sets it
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it uses signals, users or permissions as Unix has them")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses /proc or a system call of Linux's")
needs_real_process = pytest.mark.skipif(IS_EMULATED, reason="it would see or limit the emulator's threads and memory")
