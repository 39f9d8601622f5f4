"""The routines of NumPy and SciPy that are pure functions of their operands: sorts, transforms, factorisations.

Each op still holds the `call` that computes it, and `lower_routines` makes it that call unless it knows a better way.
Until then, passes may remove and merge these ops, and need not store an operand for Python's sake.
"""

from __future__ import annotations

from jitcore.ir.analysis.aliasing import Alias
from jitcore.ir.attributes import BOOLEAN, INTEGER, STRING, one_of, required, tuple_of
from jitcore.ir.graph import Op
from jitcore.ir.ops.base import Effects
from jitcore.ir.ops.calls import Call, Handover
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value

CALL_ATTRIBUTES = ("name", "site", "words")


class Routine(Call):
    """Any such function. It may raise, so it runs even if nothing uses its results.

    `form` spells the call with its constant arguments. Two ops of one form give the same for the same operands.
    """

    schema = Handover.schema.extended(name=required(STRING), form=STRING, words=tuple_of(INTEGER))
    effects = Effects.READS | Effects.RAISES
    alias = Alias.FRESH
    keeps_operands = False
    needs_calling_thread = True

    @staticmethod
    def arrays(op: Op) -> list[Value]:
        """The distinct ones among its operands, in the order of the function's arguments."""
        return list(dict.fromkeys(x for x in op.operands if isinstance(x.type, ArrayType)))


class Total(Routine):
    """A routine that cannot fail, because its preconditions are checked before it."""

    effects = Effects.READS


class Sort(Total):
    """`sort array` and `argsort array`, along `axis`. NaN sorts last."""

    schema = Total.schema.extended(axis=required(INTEGER), stable=BOOLEAN)


class Partition(Routine):
    """`partition array` and `argpartition array`, along `axis`. The operand at `kth` holds the rank."""

    schema = Routine.schema.extended(axis=required(INTEGER), kth=required(INTEGER))


class Unique(Total):
    """The sorted distinct numbers of an array. Each attribute that is set adds the result that NumPy names so."""

    schema = Total.schema.extended(index=BOOLEAN, inverse=BOOLEAN, counts=BOOLEAN)


class Membership(Total):
    """`isin array, members`."""

    schema = Total.schema.extended(invert=BOOLEAN)


class Fourier(Total):
    """`fft array`, along `axes`. Where `real` names a side, the other holds half of the last of those axes.

    `lengths` are those of the transforms, where they are constants. The array is padded or cut to fit them.
    Otherwise the result's shape shows them, but for that of real input: the operand at `samples` holds it.
    """

    schema = Total.schema.extended(
        axes=required(tuple_of(INTEGER)),
        inverse=BOOLEAN,
        real=one_of("input", "output"),
        norm=one_of("backward", "ortho", "forward"),
        lengths=tuple_of(INTEGER),
        samples=INTEGER,
    )


class LinearAlgebra(Routine):
    """The function `name` of `numpy.linalg` or `scipy.linalg`, of stacks of matrices."""

    schema = Routine.schema.extended(
        upper=BOOLEAN,  # which triangle it reads
        complete=BOOLEAN,  # its orthogonal factors are square
        finite=BOOLEAN,  # SciPy's `check_finite`, which only SciPy's functions have
        structure=one_of("general", "symmetric", "definite"),  # what SciPy's `solve` is told to assume
        unit=BOOLEAN,  # the diagonal is taken to hold ones
        transposed=BOOLEAN,  # the system is that of the matrix's transpose
        conjugated=BOOLEAN,  # or of its conjugate transpose
    )


ROUTINE, TOTAL_ROUTINE = Routine("routine"), Total("total_routine")
SORT, ARGSORT, FFT, LINALG = Sort("sort"), Sort("argsort"), Fourier("fft"), LinearAlgebra("linalg")
PARTITION, ARGPARTITION = Partition("partition"), Partition("argpartition")
UNIQUE, ISIN = Unique("unique"), Membership("isin")
