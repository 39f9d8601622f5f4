"""Every kind of op. Each declares its attributes, type rule, effects, aliasing, folding and meaning in one place.

They import the IR's data structure and `analysis`, and name the builder and the interpreter only in annotations.
"""

from jitcore.ir.analysis.aliasing import Access, Alias
from jitcore.ir.ops.array import ASSIGN, MAP, MATMUL, NONZERO, SEARCH
from jitcore.ir.ops.base import KINDS, Effects, OpKind, effects_of, may_raise, needs_calling_thread
from jitcore.ir.ops.calls import CALL, CHECK, COARSE_CLOCK, FLUSH, PUBLISH, RETURN, Call
from jitcore.ir.ops.control import CALLERS, FOR, FORALL, IF, KERNEL, LOOP, RECURSE, RECURSIVE
from jitcore.ir.ops.cpu import LOOKUP, SET_POSITIONS
from jitcore.ir.ops.elementwise import CAST, SELECT, UFUNCS, Ufunc
from jitcore.ir.ops.lapack import LAPACK, PARTITION_IN_PLACE, SORT_IN_PLACE
from jitcore.ir.ops.memory import (
    ALLOC,
    LOAD,
    PIN,
    PREFETCH,
    REINTERPRET,
    RELEASE,
    RETAIN,
    STORE,
    UNPIN,
    VIEW,
    VOLATILE_LOAD,
)
from jitcore.ir.ops.routines import (
    ARGPARTITION,
    ARGSORT,
    FFT,
    ISIN,
    LINALG,
    PARTITION,
    ROUTINE,
    SORT,
    TOTAL_ROUTINE,
    UNIQUE,
    Routine,
)
from jitcore.ir.ops.scalar import BITCAST, COMPLEX, EXACT, IMAG, LIKELY, MULTIPLY_ADD, REAL, UNDEFINED, WITHIN
from jitcore.ir.ops.sparse import SCATTERED_PRODUCT
from jitcore.ir.ops.subroutines import INVOKE, SUBROUTINE

__all__ = [
    "ALLOC", "ARGPARTITION", "ARGSORT", "ASSIGN", "BITCAST", "CALL", "CALLERS", "CAST", "CHECK", "COARSE_CLOCK",
    "COMPLEX", "EXACT", "FFT", "FLUSH", "FOR", "FORALL", "IF", "IMAG", "INVOKE", "ISIN", "KERNEL", "KINDS", "LAPACK",
    "LIKELY", "LINALG", "LOAD", "LOOKUP", "LOOP", "MAP", "MATMUL", "MULTIPLY_ADD", "NONZERO",
    "PARTITION", "PARTITION_IN_PLACE", "PIN", "PREFETCH", "PUBLISH", "REAL", "RECURSE", "RECURSIVE", "REINTERPRET",
    "RELEASE", "RETAIN", "RETURN", "ROUTINE", "SCATTERED_PRODUCT", "SEARCH", "SELECT",
    "SET_POSITIONS", "SORT", "SORT_IN_PLACE", "STORE", "SUBROUTINE", "TOTAL_ROUTINE",
    "UFUNCS", "UNDEFINED", "UNIQUE", "UNPIN", "VIEW", "VOLATILE_LOAD", "WITHIN", "Access", "Alias", "Call", "Effects",
    "OpKind", "Routine", "Ufunc", "effects_of", "may_raise", "needs_calling_thread",
]  # fmt: skip
