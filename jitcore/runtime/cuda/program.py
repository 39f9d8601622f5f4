"""A compiled program for the GPU, loaded into this process."""

from __future__ import annotations

import contextlib
import re
import weakref
from ctypes import c_void_p

from jitcore.runtime.cuda import native
from jitcore.runtime.cuda.driver import DeviceError, Gpu, gpu
from jitcore.runtime.program import Program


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
        super().__init__(object_code, native.imports(device) | kernels)


def _unload(device: Gpu, module: c_void_p) -> None:
    """Its kernels may still be queued. Failures are ignored: a forked child cannot unload, and need not."""
    with contextlib.suppress(DeviceError), device.releasing():
        device.library.cuStreamSynchronize(None)
        device.library.cuModuleUnload(module)
