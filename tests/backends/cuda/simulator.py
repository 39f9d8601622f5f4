"""A simulation of the NVIDIA driver, so that the native host code and its runtime can be tested with no GPU.

Device memory is ordinary memory, and a launch runs the kernel's IR in the reference interpreter.
"""

import ctypes
import itertools
from ctypes import CFUNCTYPE, c_int, c_int64, c_size_t

import numpy as np

from jitcore.backends.cuda.kernels import KernelEmitter, captured_by, takes_mailbox
from jitcore.ir.interpreter import Host, Machine, Pointer
from jitcore.ir.ops import gpu
from jitcore.ir.types import ArrayType
from jitcore.runtime.cuda import driver, libraries, native
from jitcore.runtime.cuda.allocator import CLASS_BITS
from jitcore.runtime.cuda.structs import LOANS, NO_FAILURE, Claim, Mailbox
from tests.backends.cuda.simulated_solvers import Solvers, Transforms

OUT_OF_MEMORY, ILLEGAL_ADDRESS = 2, 700
CAPACITY = 1 << 30
CAPTURING_STREAM = 77


class FailedCheck(Exception):
    pass


class KernelHost(Host):
    def failure(self, op, details):
        return FailedCheck(op.attrs["site"], details)


def put(address, value, type=c_size_t):
    type.from_address(address).value = value


def memory_at(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Simulator:
    """Each method called `cu...` takes words. `log` names the copies and launches; `faults` holds complaints."""

    def __init__(self):
        self.device, self.pinned, self.kernels, self.handles = {}, {}, {}, []
        self.log, self.faults, self.allocations, self.moved = [], [], 0, 0
        self.gemm_status = 0
        for name in (name for name in dir(self) if name.startswith("cu")):
            method = getattr(self, name)
            words = [c_size_t] * (method.__code__.co_argcount - 1)
            callback = CFUNCTYPE(c_int, *words)(self.guarded(method))
            # Like a function of a library, it takes any arguments.
            setattr(self, name, CFUNCTYPE(c_int)(ctypes.cast(callback, ctypes.c_void_p).value))
            getattr(self, name).argtypes = None
            setattr(self, f"_{name}", callback)
        matrix = [c_size_t, c_int, c_int64, c_int64]
        params = [c_size_t, c_int, c_int, *[c_int64] * 3, c_size_t, *matrix, *matrix, c_size_t, *matrix, c_int64]
        self.native_gemm = CFUNCTYPE(c_int, *params)(self.guarded(self.gemm))
        self.gpu, self.transforms = driver.Gpu(self), Transforms(self)

    def guarded(self, method):
        def call(*words):
            try:
                return method(*words) or 0
            except BaseException as error:
                self.faults.append(error)
                return ILLEGAL_ADDRESS

        return call

    def install(self, patch):
        emit = KernelEmitter.emit

        def remember(emitter, launch):
            self.kernels[emitter.fn.name] = launch
            emit(emitter, launch)

        patch.setattr(driver, "_open", lambda: self.gpu)
        patch.setattr(LOANS, "exist", False)
        patch.setattr(LOANS, "awaited", LOANS.returned)
        patch.setattr(KernelEmitter, "emit", remember)
        library = Solvers(self)
        library.cublasGemmStridedBatchedEx_64 = self.native_gemm
        for name in ("open_cublas", "open_cusolver"):
            patch.setattr(libraries, name, lambda user=None: (library, None))
        patch.setattr(libraries, "open_cufft", lambda: self.transforms)

    def in_use(self):
        state = native.state(self.gpu)
        return self.device.keys() - {block & ~CLASS_BITS for block in (*state.spare_blocks, *state.quarantine)}

    def pointer(self, address, spaces):
        for start, memory in itertools.chain(*(space.items() for space in spaces)):
            if start <= address <= start + len(memory):
                return Pointer(memory, address - start)
        raise AssertionError(f"{address:#x} is not device memory")

    def on_device(self, address, size):
        memory, offset, _ = self.pointer(address, [self.device])
        assert offset + size <= len(memory), "a copy beyond its allocation"
        return memory[offset : offset + size]

    def allocate(self, space, out, size):
        if size + sum(map(len, space.values())) > CAPACITY:
            return OUT_OF_MEMORY
        memory = np.full(size + 32, 0xA5, np.uint8)
        memory = memory[-memory.ctypes.data % 16 :][:size]
        space[memory.ctypes.data] = memory
        put(out, memory.ctypes.data)

    def gemm(self, _handle, flip_a, flip_b, m, n, k, one, *rest):
        a, b, out, count = rest[:4], rest[4:8], rest[9:13], rest[13]
        dtype = np.dtype({0: "f", 1: "d", 4: "F", 5: "D"}[a[1]])

        def stack(described, rows, columns, flip=0):
            address, _, leading, following = described
            assert leading >= max(columns if flip else rows, 1), "cuBLAS would refuse this leading dimension"
            memory, offset, _ = self.pointer(address, [self.device])
            strides = np.array([following, *((leading, 1) if flip else (1, leading))]) * dtype.itemsize
            return np.ndarray((count, rows, columns), dtype, memory, offset, strides)

        alpha, beta = (memory_at(address, dtype.itemsize).view(dtype)[0] for address in (one, rest[8]))
        assert (alpha, beta) == (1, 0)
        stack(out, m, n)[...] = stack(a, m, k, flip_a) @ stack(b, k, n, flip_b)
        return self.gemm_status

    def cuMemsetD8_v2(self, address, byte, size):
        ctypes.memset(address, byte & 0xFF, size)

    def cuLaunchCooperativeKernel(self, handle, blocks, y, z, threads, ty, tz, shared, stream, arguments):
        assert 1 <= blocks & 0xFFFFFFFF <= 9, "its blocks could not all run at once"
        Simulator.cuLaunchKernel(self, handle, blocks, y, z, threads, ty, tz, shared, stream, arguments)

    def cuLaunchKernel(self, handle, blocks, _y, _z, threads, _ty, _tz, _shared, _stream, arguments):
        launch, machine = self.handles[handle - 1], Machine(KernelHost())
        places = (c_size_t.from_address(arguments + 8 * k).value for k in itertools.count())
        for variable in captured_by(launch):
            if isinstance(variable.type, ArrayType):
                address = c_size_t.from_address(next(places)).value
                machine.values[variable] = address and self.pointer(address, [self.device, self.pinned])
            else:
                dtype, count = variable.type.dtype, 1 + (variable.type.kind == "c")
                data = b"".join(ctypes.string_at(next(places), dtype.itemsize // count) for _ in range(count))
                machine.values[variable] = np.frombuffer(data, dtype)[0]
        self.log.append(launch.kind.name)
        if takes_mailbox(launch):
            mailbox, claim = (x.from_address(c_size_t.from_address(next(places)).value) for x in (Mailbox, Claim))
        if "guarded" in launch.attrs:
            mailbox.started = 1
            if claim.thread != NO_FAILURE:
                return
        try:
            launch.kind.evaluate(machine, launch, [blocks & 0xFFFFFFFF, threads & 0xFFFFFFFF])
        except FailedCheck as failure:
            assert gpu.can_fail(launch)
            claim.thread = 0
            mailbox.site, details = failure.args
            data = b"".join(detail.tobytes().ljust(8, b"\0") for detail in details)
            ctypes.memmove(mailbox.words, data, len(data))

    def cuModuleGetFunction(self, out, _module, name):
        self.handles.append(self.kernels[ctypes.string_at(name).decode()])
        put(out, len(self.handles))

    def cuMemcpyHtoD_v2(self, target, source, size):
        self.log.append("upload")
        self.moved += size
        self.on_device(target, size)[:] = memory_at(source, size)

    def cuMemcpyDtoH_v2(self, target, source, size):
        self.log.append("download")
        self.moved += size
        memory_at(target, size)[:] = self.on_device(source, size)

    def cuMemAllocFromPoolAsync(self, out, size):
        self.allocations += 1
        return self.allocate(self.device, out, size)

    def cuMemFreeAsync(self, address):
        del self.device[address]

    def cuMemHostAlloc(self, out, size):
        return self.allocate(self.pinned, out, size)

    def cuMemFreeHost(self, address):
        del self.pinned[address]

    def cuDeviceGetAttribute(self, out):
        put(out, 9, c_int)

    def cuDeviceTotalMem_v2(self, out):
        put(out, CAPACITY, c_int64)

    def cuCtxRecordEvent(self):
        self.log.append("wait for all streams")

    def cuStreamIsCapturing(self, stream, out):
        put(out, stream == CAPTURING_STREAM, c_int)

    def cuDriverGetVersion(self, out):
        put(out, 12_080, c_int)

    def _give_handle(self, out):
        put(out, 1)

    def _succeed(self):
        pass

    cuMemAlloc_v2, cuMemFree_v2 = cuMemHostAlloc, cuMemFreeHost
    cuDevicePrimaryCtxRetain = cuMemPoolCreate = cuModuleLoadData = cuEventCreate = _give_handle
    cuInit = cuDeviceGet = cuDeviceGetName = cuGetErrorString = cuMemPoolSetAttribute = _succeed
    cuCtxPushCurrent_v2 = cuCtxPopCurrent_v2 = cuStreamSynchronize = cuStreamQuery = cuModuleUnload = _succeed
    cuEventRecord = cuStreamWaitEvent = cuEventDestroy_v2 = cuPointerGetAttribute = _succeed
    cuCtxSynchronize = cuCtxGetDevice = cuThreadExchangeStreamCaptureMode = _succeed
