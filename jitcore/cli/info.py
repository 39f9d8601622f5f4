"""`jitcore info`: what a bug report should say about the machine."""

from __future__ import annotations

import argparse
import os
import platform

import llvmlite
import llvmlite.binding
import numpy as np

import jitcore
from jitcore.cli import CommandError, cache
from jitcore.driver import self_test
from jitcore.runtime.cuda import driver, libraries
from jitcore.toolchain import target
from jitcore.utils.formatting import table


def run(options: argparse.Namespace) -> None:
    host, llvm = target.host(), ".".join(map(str, llvmlite.binding.llvm_version_info))
    settings = [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("JITCORE_")]
    rows = [
        ("jitcore", jitcore.__version__),
        ("Python", f"{platform.python_implementation()} {platform.python_version()}"),
        ("NumPy", np.__version__),
        ("llvmlite", f"{llvmlite.__version__} (LLVM {llvm})"),
        ("processor", f"{host.cpu} ({host.triple}), {host.vector_bits}-bit vectors"),
        ("threads", str(thread_count())),
        ("GPU", driver.summary()),
        *((name, libraries.summary(name)) for name in libraries.NEEDED_FOR),
        ("cache", cache.summary()),
        ("environment", " ".join(settings) or "no JITCORE_ variables"),
        ("self-check", self_test.problems() or "passed"),
    ]
    print(table(rows, "<<"))


def thread_count() -> int:
    try:
        return jitcore.get_num_threads()
    except ValueError as error:
        raise CommandError(str(error)) from None
