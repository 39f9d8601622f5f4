"""Tells the passes about the processor. The keys of stored variants need the same, without importing the compiler."""

from __future__ import annotations

import functools
from dataclasses import replace

from jitcore.passes.options import Options
from jitcore.runtime.platform import systems
from jitcore.toolchain.target import Target
from jitcore.utils.machine import Machine


def tuned_for(target: Target, options: Options) -> Options:
    """The options, with the target's vectors and this computer's caches."""
    return replace(options, machine=_machine_for(target))


@functools.cache
def _machine_for(target: Target) -> Machine:
    return Machine(target.vector_bits, target.vector_registers).with_caches(systems.HOST.caches())
