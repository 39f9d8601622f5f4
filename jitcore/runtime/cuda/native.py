"""Links the native routines of the device runtime with the driver and NVIDIA's libraries, once for the process."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Mapping, Sequence
from ctypes import PYFUNCTYPE, c_int, c_size_t, c_void_p, py_object
from typing import Any

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.cuda import allocator, coherence, cublas, cufft, cusolver, libraries, sessions
from jitcore.runtime.cuda.device_views import CAPSULE_NAME, DeviceMemory
from jitcore.runtime.cuda.driver import Gpu
from jitcore.runtime.cuda.structs import CUBLAS_SYMBOL, DEVICE_SYMBOL, LOANS, Device
from jitcore.runtime.native.state import STATE, STATE_SYMBOL
from jitcore.runtime.platform.cpython_layout import c_string, immortal
from jitcore.runtime.program import lapack_symbol
from jitcore.toolchain.builder import Module
from jitcore.toolchain.linker import Library
from jitcore.toolchain.routines import Routine
from jitcore.toolchain.target import compile_verbatim, host

_QUARANTINED_FRACTION = 32  # of the device's memory, at most
_ROUTINES = [x for module in (allocator, coherence, sessions) for x in vars(module).values() if isinstance(x, Routine)]


def _error(device: Gpu, status: int) -> BaseException:
    error: BaseException = vars(libraries.pending).pop("error") if status == libraries.FAILED else device.error(status)
    return error


@functools.cache
def state(device: Gpu) -> Device:
    return Device(
        context=device.context,
        pool=device.pool,
        loans=ctypes.addressof(LOANS),
        record_context=device.address_of("cuCtxRecordEvent") if hasattr(device.library, "cuCtxRecordEvent") else None,
        event=device.new_event(),
        quarantine_limit=device.memory // _QUARANTINED_FRACTION,
        capsule_name=c_string(CAPSULE_NAME),
        memory_type=immortal(DeviceMemory),
        make_error=immortal(functools.partial(_error, device)),
    )


def _link(device: Gpu, exports: Sequence[Routine], symbols: Mapping[str, int]) -> dict[str, int]:
    """Nothing here is ever freed, since a result may outlast the interpreter's modules."""
    module = Module()
    for routine in exports:
        routine.define(module)
    driver = {routine.name: device.address_of(routine.name) for routine in _ROUTINES if routine.name.startswith("cu")}
    structs = {DEVICE_SYMBOL: state(device), CUBLAS_SYMBOL: cublas.state(device), STATE_SYMBOL: STATE}
    data = {name: ctypes.addressof(struct) for name, struct in structs.items()}
    library = Library(compile_verbatim(str(module), host()), [x.name for x in exports], {**symbols, **driver, **data})
    immortal((structs, library, LOANS))
    return {routine.name: library[routine.name] for routine in exports}


@functools.cache
def _allocator(device: Gpu) -> tuple[Any, Any]:
    """Linked apart from the rest, which needs all the support for compiled programs."""
    take, new_capsule = _link(device, [allocator.jc_cuda_take_block, allocator.jc_cuda_new_capsule], {}).values()
    return PYFUNCTYPE(c_int, c_size_t, c_void_p)(take), PYFUNCTYPE(py_object, c_size_t, c_size_t)(new_capsule)


def allocate(device: Gpu, size: int) -> tuple[object, int]:
    """The owner of new device memory, and its address."""
    (take, new_capsule), block = _allocator(device), c_size_t()
    with device.current():
        if status := take(size, ctypes.byref(block)):
            raise device.error(status)
    return new_capsule(block, size), block.value & ~allocator.CLASS_BITS


@functools.cache
def imports(device: Gpu) -> dict[str, int]:
    """What programs call."""
    loops = {lapack_symbol("fft", dtype): cufft.inner_loop(dtype) for dtype in map(np.dtype, "FD")}
    for name, dtype in itertools.product(cusolver.ROUTINES, map(np.dtype, "dD")):
        loops[lapack_symbol(name, dtype)] = cusolver.inner_loop(name, dtype)
    routines = _link(device, [x for x in _ROUTINES if x.export] + cublas.INNER_LOOPS, entry.imports())
    return routines | {name: libraries.address_of(loop) for name, loop in loops.items()}
