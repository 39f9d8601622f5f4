"""cuSOLVER, cuBLAS and cuFFT for the simulator: their C functions, by way of SciPy, on checked device memory."""

import ctypes
import re

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

WORKSPACE = 24  # elements that every routine asks for


def plain(argument):
    return argument.value if isinstance(argument, ctypes._SimpleCData) else argument


class Solvers:
    def __init__(self, simulator):
        self.simulator = simulator

    def __getattr__(self, symbol):
        if symbol.startswith("cusolverDnCreate"):
            return lambda out: 0
        letter, name, asks = re.fullmatch(r"cu(?:solverDn|blas)([DZX])(\w+?)(?:_v2)?(_bufferSize)?", symbol).groups()
        assert not name.startswith({"D": ("hee", "ung"), "Z": ("sye", "org"), "X": ()}[letter]), symbol
        name = name.replace("hee", "sye").replace("ung", "org")

        def call(handle, *args):
            if asks:
                for out in (x for x in args if hasattr(x, "_obj")):
                    out._obj.value = WORKSPACE
            else:
                self.simulator.log.append(name)
                getattr(Routines(self.simulator, "D" if letter == "Z" else "d"), name)(*map(plain, args))
            return 0

        return call


class Transforms:
    def __init__(self, simulator):
        self.simulator, self.plans = simulator, []

    def cufftCreate(self, out):
        out._obj.value = len(self.plans)
        self.plans.append({})
        return 0

    def cufftSetAutoAllocation(self, *args):
        return 0

    cufftDestroy = cufftSetAutoAllocation

    def cufftMakePlan1d(self, plan, n, type, rows, room):
        self.plans[plan.value] |= {"shape": (n, rows), "dtype": {0x29: "F", 0x69: "D"}[type]}
        room._obj.value = WORKSPACE
        return 0

    def cufftSetWorkArea(self, plan, memory):
        self.simulator.on_device(memory.value, WORKSPACE)
        return 0

    def cufftExecZ2Z(self, plan, source, target, direction):
        routines, shape = Routines(self.simulator, self.plans[plan.value]["dtype"]), self.plans[plan.value]["shape"]
        x = routines.array(source.value, *shape).T
        routines.array(target.value, *shape).T[:] = np.fft.fft(x) if direction < 0 else np.fft.ifft(x, norm="forward")
        self.simulator.log.append("cufft")
        return 0

    cufftExecC2C = cufftExecZ2Z


class Routines:
    def __init__(self, simulator, dtype):
        self.simulator, self.dtype = simulator, np.dtype(dtype)

    def array(self, address, *shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        memory = self.simulator.on_device(address, int(np.prod(shape)) * dtype.itemsize)
        return memory.view(dtype).reshape(shape, order="F")

    def table(self, address, count):
        return self.array(address, count, dtype="q").tolist()

    def lapack(self, name):
        return lapack.get_lapack_funcs(name, dtype=self.dtype)

    def finish(self, info, value=0, work=None, length=WORKSPACE):
        assert length == WORKSPACE
        if work:
            self.array(work, length)[:] = np.nan
        self.array(info, 1, dtype="i")[0] = value

    def potrf(self, upper, n, a, lda, work, length, info):
        a = self.array(a, lda, n)
        a[:], status = self.lapack("potrf")(a, lower=not upper, clean=False)
        self.finish(info, status, work, length)

    def potrfBatched(self, upper, n, table, lda, info, count):
        for k, a in enumerate(self.table(table, count)):
            self.potrf(upper, n, a, lda, None, WORKSPACE, info + 4 * k)

    def potrs(self, upper, n, sides, a, lda, b, ldb, info):
        b = self.array(b, ldb, sides)
        b[:] = scipy.linalg.cho_solve((self.array(a, lda, n), not upper), b)
        self.finish(info)

    def trsm(self, right, upper, trans, unit, n, sides, scale, a, lda, b, ldb):
        assert (right, unit, ctypes.c_double.from_address(scale).value) == (0, 0, 1)
        b = self.array(b, ldb, sides)
        b[:] = scipy.linalg.solve_triangular(self.array(a, lda, n), b, trans, lower=not upper)

    def trsmBatched(self, right, upper, trans, unit, n, sides, scale, matrices, lda, solutions, ldb, count):
        for a, b in zip(self.table(matrices, count), self.table(solutions, count), strict=True):
            self.trsm(right, upper, trans, unit, n, sides, scale, a, lda, b, ldb)

    def getrf(self, m, n, a, lda, work, swaps, info):
        a = self.array(a, lda, n)
        a[:], rows, status = self.lapack("getrf")(a)
        self.array(swaps, n, dtype="i")[:] = rows + 1
        self.finish(info, status, work)

    def getrfBatched(self, n, table, lda, swaps, info, count):
        for k, a in enumerate(self.table(table, count)):
            self.getrf(n, n, a, lda, None, swaps + 4 * n * k, info + 4 * k)

    def getrs(self, trans, n, sides, a, lda, swaps, b, ldb, info):
        b = self.array(b, ldb, sides)
        b[:], _ = self.lapack("getrs")(self.array(a, lda, n), self.array(swaps, n, dtype="i") - 1, b, trans)

    def getrsBatched(self, trans, n, sides, left, lda, swaps, right, ldb, info, count):
        for k, (a, b) in enumerate(zip(self.table(left, count), self.table(right, count), strict=True)):
            self.getrs(trans, n, sides, a, lda, swaps + 4 * n * k, b, ldb, None)

    def matinvBatched(self, n, table, lda, inverses, ldi, info, count):
        assert n <= 32
        for k, (a, x) in enumerate(zip(self.table(table, count), self.table(inverses, count), strict=True)):
            *_, solution, status = self.lapack("gesv")(self.array(a, lda, n), np.eye(n))
            self.array(x, ldi, n)[:] = solution
            self.finish(info + 4 * k, status)

    def syevd(self, vectors, upper, n, a, lda, values, work, length, info):
        self.syevjBatched(vectors, upper, n, a, lda, values, work, length, info, None, 1)

    def syevjBatched(self, vectors, upper, n, a, lda, values, work, length, info, settings, count):
        a = self.array(a, lda, n, count).transpose(2, 0, 1)
        self.array(values, n, count, dtype="d").T[:], found = np.linalg.eigh(a, "LU"[upper])
        a[:] = found if vectors else np.nan
        for k in range(count):
            self.finish(info + 4 * k, 0, work, length)

    def syevBatched(self, settings, vectors, upper, n, type, a, lda, _real, values, _compute, *rest):
        *_, info, count = rest
        self.dtype = np.dtype({1: "d", 5: "D"}[type])
        self.syevjBatched(vectors, upper, n, a, lda, values, None, WORKSPACE, info, None, count)

    def gesvdj(self, vectors, economy, m, n, a, lda, values, u, ldu, v, ldv, work, length, info, settings):
        left, found, right = np.linalg.svd(self.array(a, lda, n), full_matrices=not economy)
        self.array(values, min(m, n), dtype="d")[:] = found
        if vectors:
            self.array(u, ldu, left.shape[1])[:], self.array(v, ldv, len(right))[:] = left, right.conj().T
        self.finish(info, 0, work, length)

    def gesvdjBatched(self, vectors, m, n, a, lda, values, u, ldu, v, ldv, work, length, info, settings, count):
        assert max(m, n) <= 32
        for k in range(count):
            size = k * self.dtype.itemsize
            operands = a + size * m * n, lda, values + 8 * k * min(m, n), u + size * m * m, ldu, v + size * n * n, ldv
            self.gesvdj(vectors, 0, m, n, *operands, work, length, info + 4 * k, settings)

    def geqrf(self, m, n, a, lda, scales, work, length, info):
        a = self.array(a, lda, n)
        a[:], self.array(scales, min(m, n))[:], _, status = self.lapack("geqrf")(a)
        self.finish(info, status, work, length)

    def geqrfBatched(self, m, n, table, lda, scales, info, count):
        for address, scale in zip(self.table(table, count), self.table(scales, count), strict=True):
            a = self.array(address, lda, n)
            a[:], self.array(scale, min(m, n))[:], _, _ = self.lapack("geqrf")(a)

    def orgqr(self, m, n, k, a, lda, scales, work, length, info):
        a = self.array(a, lda, n)
        a[:], _, status = self.lapack("orgqr")(a, self.array(scales, k))
        self.finish(info, status, work, length)
