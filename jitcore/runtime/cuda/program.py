"""A compiled program for the GPU, loaded into this process, and the native routines that it is linked with."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import re
import weakref
from ctypes import c_void_p

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.cuda import allocator, coherence, cublas, cufft, cusolver, libraries, sessions
from jitcore.runtime.cuda.device_views import CAPSULE_NAME, DeviceMemory
from jitcore.runtime.cuda.driver import DeviceError, Gpu, gpu
from jitcore.runtime.cuda.structs import DEVICE_SYMBOL, LOANS, Device
from jitcore.runtime.native.state import STATE, STATE_SYMBOL
from jitcore.runtime.platform.cpython_layout import c_string, immortal
from jitcore.runtime.program import Program, lapack_symbol, matmul_symbol
from jitcore.toolchain.builder import Module
from jitcore.toolchain.linker import Library
from jitcore.toolchain.routines import Routine
from jitcore.toolchain.target import compile_verbatim, host

_ROUTINES = [x for module in (allocator, coherence, sessions) for x in vars(module).values() if isinstance(x, Routine)]


def join_code(ptx: str, object_code: bytes) -> bytes:
    return ptx.encode() + b"\0" + object_code


class GpuProgram(Program):
    """Each kernel's name is a symbol of the host code, which is linked to the driver's handle for it."""

    def __init__(self, code: bytes) -> None:
        ptx, _, object_code = code.partition(b"\0")
        device, kernels = gpu(), {}
        with device.current():
            if names := re.findall(rb"\.entry (\w+)", ptx):
                module = c_void_p(device.ask(c_void_p, "cuModuleLoadData", ptx))
                weakref.finalize(self, _unload, device, module).atexit = False
                kernels = {name.decode(): device.ask(c_void_p, "cuModuleGetFunction", module, name) for name in names}
        super().__init__(object_code, _imports(device) | kernels)


def _unload(device: Gpu, module: c_void_p) -> None:
    """Its kernels may still be queued. Failures are ignored: a forked child cannot unload, and need not."""
    with contextlib.suppress(DeviceError), device.releasing():
        device.library.cuStreamSynchronize(None)
        device.library.cuModuleUnload(module)


def _error(device: Gpu, status: int) -> BaseException:
    error: BaseException = vars(libraries.pending).pop("error") if status == libraries.FAILED else device.error(status)
    return error


@functools.cache
def native_state(device: Gpu) -> Device:
    return Device(
        context=device.context,
        pool=device.pool,
        loans=ctypes.addressof(LOANS),
        record_context=device.address_of("cuCtxRecordEvent") if hasattr(device.library, "cuCtxRecordEvent") else None,
        event=device.new_event(),
        capsule_name=c_string(CAPSULE_NAME),
        memory_type=immortal(DeviceMemory),
        make_error=immortal(functools.partial(_error, device)),
    )


@functools.cache
def _imports(device: Gpu) -> dict[str, int]:
    """Nothing here is ever freed, since a result may outlast the interpreter's modules."""
    state = native_state(device)
    module, exports = Module(), [routine for routine in _ROUTINES if routine.export]
    for routine in exports:
        routine.define(module)
    driver = {routine.name: device.address_of(routine.name) for routine in _ROUTINES if routine.name.startswith("cu")}
    data = {DEVICE_SYMBOL: ctypes.addressof(state), STATE_SYMBOL: ctypes.addressof(STATE)}
    library = Library(compile_verbatim(str(module), host()), [x.name for x in exports], entry.imports() | driver | data)
    loops = {matmul_symbol(dtype): cublas.inner_loop(dtype) for dtype in map(np.dtype, "fdFD")}
    loops |= {lapack_symbol("fft", dtype): cufft.inner_loop(dtype) for dtype in map(np.dtype, "FD")}
    for name, dtype in itertools.product(cusolver.ROUTINES, map(np.dtype, "dD")):
        loops[lapack_symbol(name, dtype)] = cusolver.inner_loop(name, dtype)
    immortal((state, library, loops, LOANS))
    addresses = {name: ctypes.cast(loop, c_void_p).value or 0 for name, loop in loops.items()}
    return {routine.name: library[routine.name] for routine in exports} | addresses
