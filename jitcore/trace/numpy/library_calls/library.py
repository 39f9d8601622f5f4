"""Library calls: functions that compiled code leaves to NumPy itself.

One mechanism serves them all. A probe shows what kind of result to expect, and guards verify it on each return.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op
from jitcore.ir.ops.routines import Total
from jitcore.ir.types import OBJECT, ArrayType, DType
from jitcore.ir.values import Value, product
from jitcore.runtime import pieces
from jitcore.runtime.calling import abi, error_helpers, guards, library_helpers
from jitcore.runtime.calling.sites import Apply, Constant, Payload, Template
from jitcore.trace.boundary import boxing, python_calls, twin_dtypes
from jitcore.trace.core.abstract import Operation
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    Array,
    Keywords,
    Opaque,
    Operand,
    Scalar,
    Traced,
    Union,
    is_integer,
    is_static,
)
from jitcore.trace.core.wrappers import DECLINED, Wrapper, overridden, wrappers_in
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.arrays import Shape
from jitcore.trace.numpy.elementwise import error_modes
from jitcore.trace.numpy.library_calls import shape_rules, tables
from jitcore.trace.numpy.library_calls.probe import RANDOM_OBJECTS, Findings, Probe
from jitcore.trace.numpy.library_calls.shape_rules import Signature
from jitcore.trace.numpy.random import array_draws, composite_draws, scalar_draws

_MAX_PARTS = 256  # of a result. Each is checked and unboxed by code of its own.
_GLOBAL_ALIASES = {"ranf": "random_sample", "sample": "random_sample"}  # plain functions that use the global state


@Operation
def as_dates(counts: Operand, dtype: DType) -> Traced:
    """The dates or durations that have these ticks."""
    raise NotImplementedError


def call(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """A function of NumPy's or SciPy's, or any ufunc or method of one."""
    name, owner = tables.qualified_name(function), getattr(function, "__self__", None)
    if name is None:
        raise Unsupported(f"a call to {getattr(function, '__name__', type(function).__name__)}")
    if isinstance(owner, np.ufunc):
        target = functools.partial(library_helpers.call_method, function.__name__, owner)
        return _LibraryCall(name, target, args, keywords).emit()
    if isinstance(owner, np.random.RandomState) or name.removeprefix("random.") in _GLOBAL_ALIASES:
        method = _GLOBAL_ALIASES.get(function.__name__, function.__name__)
        if getattr(np.random, function.__name__, None) is function:
            return _draw(None, method, *args, **keywords)
        return _Draw(name, function, args, keywords, getattr(np.random.RandomState(0), method)).emit()
    if name.startswith("scipy.") and tables.draws_globally(function, args, keywords):
        raise Unsupported(f"{name} with no seed", "pass it a seed or a generator")
    return (_UfuncCall if isinstance(function, np.ufunc) else _LibraryCall)(name, function, args, keywords).emit()


def call_method(name: str, args: Sequence[Traced], keywords: Keywords) -> Traced:
    """A method of the array or NumPy scalar `args[0]`."""
    return _LibraryCall(f"ndarray.{name}", functools.partial(library_helpers.call_method, name), args, keywords).emit()


def object_method(x: Opaque, name: str) -> Traced:
    """A callable for a method of a Generator or a RandomState, or None."""
    if x.cls not in (np.random.Generator, np.random.RandomState) or not callable(getattr(x.cls, name, None)):
        return None

    def draw(*args: Traced, **keywords: Traced) -> Traced:
        result = overridden(getattr(x.cls, name), [x, *args], keywords)
        return _draw(x, name, *args, **keywords) if result is DECLINED else result

    return Intrinsic(name, draw, plain=True)


def _draw(rng: Opaque | None, method: str, /, *args: Traced, **keywords: Traced) -> Traced:
    """Compiles a method as well as it can. Without `rng` it is a function of `np.random`."""
    call = _draw_globally if rng is None else functools.partial(_draw_from, rng)
    plainer = functools.partial(_draw, rng)
    if (composite := composite_draws.composite_draw(rng, plainer, call, method, args, keywords)) is not None:
        return composite
    if (array := array_draws.array_draw(rng, call, method, args, keywords)) is not None:
        return array
    return scalar_draws.draw(np.random.RandomState if rng is None else rng.cls, call, method, args, keywords)


def _draw_from(x: Opaque, method: str, /, *args: Traced, **keywords: Traced) -> Traced:
    target = functools.partial(library_helpers.call_method, method)
    trial = scalar_draws.trial(RANDOM_OBJECTS[x.cls](), method, args, keywords)
    return _Draw(f"random.{method}", target, args, keywords, trial, x).emit()


def _draw_globally(method: str, /, *args: Traced, **keywords: Traced) -> Traced:
    target = functools.partial(library_helpers.call_global_random, method)
    trial = scalar_draws.trial(np.random.RandomState(0), method, args, keywords)
    return _Draw(f"random.{method}", target, args, keywords, trial).emit()


class _LibraryCall:
    """`target` is what the program calls. The probe calls `trial`, which differs where there is hidden state."""

    is_outside = False

    def __init__(
        self,
        name: str,
        target: Callable[..., Any],
        args: Sequence[Traced],
        keywords: Keywords,
        trial: Callable[..., Any] | None = None,
        *leading: Traced,
    ) -> None:
        self.name, self.target, self.args, self.keywords = name, target, args, keywords
        self.trial, self.leading = trial or target, leading

    def emit(self) -> Traced:
        if self.name in tables.REFUSED:
            raise Unsupported(f"a call to {self.name}")
        boxer, label = boxing.Boxer(), self.name.rpartition(".")[2]
        if self.name in tables.EFFECTS:
            python_calls.Result().emit(boxer, self._template(boxer), label, outside=True)
            return None
        signature, findings = self.signature(), self.probe()
        if self.name in tables.ABOUT_TYPES:
            known: Traced = findings.result
            return known
        expected = _Expectation(self.name, findings, signature.shapes if signature else [self.shape()])
        template = plain = self._template(boxer)
        integers = {key: _position(boxer, x) for key, x in signature.integers.items()} if signature else {}
        has_wrappers = any(wrappers_in([*self.args, *self.keywords.values()]))
        if signature and signature.pieces and not has_wrappers and _may_be_large(signature, boxer.payload):
            payload = map(Payload, range(len(boxer.payload)))
            template = Apply(pieces.in_pieces, [Constant(plain), *map(Constant, signature.pieces), *payload])
        if self.name in tables.REAL_OR_COMPLEX:
            template = Apply(library_helpers.real_and_complex, [template])
        value, orders = expected.describe(findings.result, python_calls.RESULT)
        views = expected.has_arrays and signature is None
        is_contiguous = signature and isinstance(signature.kind, Total) and expected.highest_rank <= 1
        if expected.has_arrays and not is_contiguous:
            passed = [Payload(k) for k, x in enumerate(boxer.payload) if views and x in expected.passed]
            template = Apply(library_helpers.packed, [template, Constant(orders), *passed])
        outputs = [x.view if isinstance(x, Wrapper) else x for x in self._outputs()]
        written = [x.value for x in (*findings.written, *outputs) if isinstance(x, Array)]
        writes = tuple(k for k, x in enumerate(boxer.payload) if x in written)
        if signature is None and not writes and not self.is_outside:
            expected.result.guess(error_helpers.form_of(findings.result))
        expected.result.emit(boxer, template, label, writes=writes, views=views, outside=self.is_outside)
        has_wrappers |= any(wrappers_in([value]))  # a routine sees only their parts
        if signature and not has_wrappers and _is_pure(op := expected.result.op):
            op.kind = signature.kind
            op.attrs |= (
                {} if op.kind is ops.CALL else {"form": _spelling(plain, boxer.leaves), **signature.attrs, **integers}
            )
        if self.name in tables.REAL_OR_COMPLEX:
            assert isinstance(value, tuple) and isinstance(value[0], Scalar)
            return Union(value[0].value, value[1:])
        return value

    def _template(self, boxer: boxing.Boxer) -> Template:
        target = self.target
        function, bound = (target.func, target.args) if isinstance(target, functools.partial) else (target, ())
        return boxer.apply(function, *bound, *self.leading, *self.args, keywords=self.keywords)

    def _outputs(self) -> Sequence[Traced]:
        """What the probe may miss, because `ufunc.at` and LAPACK can write even to a read-only array."""
        if any(name.startswith("overwrite") and value is not False for name, value in self.keywords.items()):
            return [*self.args, *self.keywords.values()]
        return self.args[:1] if self.name.endswith(".at") else ()

    def probe(self) -> Findings:
        def both_ways(*args: Any, **keywords: Any) -> Any:
            return library_helpers.real_and_complex(self.trial(*args, **keywords))

        trial = both_ways if self.name in tables.REAL_OR_COMPLEX else self.trial
        return Probe(self.name, trial, self.args, self.keywords).run()

    def signature(self) -> Signature | None:
        """What is certain of a call whose results are new arrays.

        No probe can show that they are: `np.diff(x, n)` gives a view when n is 0.
        """
        if signature := shape_rules.signature_of(self.name, self.args, self.keywords):
            return signature
        is_fresh = self.name in tables.FRESH or not _holds_arrays([*self.args, *self.keywords.values()])
        return Signature(ops.ROUTINE, [self.shape()]) if is_fresh else None

    def shape(self) -> Shape | None:
        """The shape of the first result, if it is known to be that of an argument."""
        position = tables.SHAPE_FROM.get(self.name, len(self.args))
        return x.extents if position < len(self.args) and isinstance(x := self.args[position], Array) else None


def _position(boxer: boxing.Boxer, integer: Value) -> int:
    """Add the integer to the payload, and give its position there."""
    boxer.box(Scalar(integer, int))
    return len(boxer.payload) - 1


def _may_be_large(signature: Signature, payload: Sequence[Value]) -> bool:
    """Whether threads might gain on the call. A mode that traps would see each piece's errors."""
    assert signature.pieces is not None
    sizes = [interval(product(x.type.shape))[1] for x in payload if isinstance(x.type, ArrayType)]
    is_large = max(sizes, default=0) * signature.pieces.time_each >= pieces.FEWEST_PIECES * pieces.PIECE_TIME
    return is_large and not error_modes.are_trapped()


def _is_pure(call: Op) -> bool:
    """An object may be a generator, or the outcome of a first try at a call whose errors are caught."""
    has_objects = any(x.type is OBJECT for x in (*call.operands, *call.results))
    return not (has_objects or {"writes", "outside"} & call.attrs.keys() or error_modes.are_trapped())


def _holds_arrays(x: Traced) -> bool:
    return any(map(_holds_arrays, x)) if isinstance(x, tuple | list) else not (is_static(x) or isinstance(x, Scalar))


def _spelling(template: Template, leaves: Sequence[abi.Leaf]) -> str:
    """Text that is the same only for calls that do the same with their payload."""
    if isinstance(template, Apply):
        args = [_spelling(x, leaves) for x in template.args]
        args += [f"{key}={_spelling(x, leaves)}" for key, x in template.keywords.items()]
        return f"{_spelling(Constant(template.function), leaves)}({', '.join(args)})"
    if isinstance(template, Payload):
        return f"{'py' * isinstance(leaves[template.position], abi.PythonScalar)}${template.position}"
    assert isinstance(template, Constant)
    if isinstance(x := template.value, np.generic):
        return f"{x.dtype}({x.item()!r})"  # its own text depends on the print options
    if isinstance(x, tuple):
        return f"({''.join(f'{_spelling(Constant(item), leaves)},' for item in x)})"
    return f"{getattr(x, '__module__', 'ufunc')}.{x.__name__}" if hasattr(x, "__name__") else repr(x)


class _UfuncCall(_LibraryCall):
    def signature(self) -> Signature | None:
        assert isinstance(self.target, np.ufunc)
        signature = shape_rules.of_ufunc(self.target, self.args, self.keywords) or Signature(ops.ROUTINE)
        # One that a user has compiled may have effects, and need not have a name of its own.
        is_scipys = getattr(sys.modules.get("scipy.special._ufuncs"), self.name, None) is self.target
        is_pure = not error_modes.scipy_reports() if is_scipys else getattr(np, self.name, None) is self.target
        return signature if is_pure else Signature(ops.CALL, signature.shapes)


class _Draw(_LibraryCall):
    is_outside = True

    def probe(self) -> Findings:
        if self.name == "random.shuffle" and not (self.args and isinstance(self.args[0], Array)):
            raise Unsupported("shuffling a list", "shuffle an array instead")
        return Probe(self.name, self.trial, self.args, self.keywords, shrink=self.name != "random.spawn").run()

    def signature(self) -> Signature | None:
        return Signature(ops.CALL, [self.shape()])

    def shape(self) -> Shape | None:
        if self.name in ("random.rand", "random.randn"):
            size: Traced = tuple(self.args)
        else:
            try:
                size = inspect.signature(self.trial).bind(*self.args, **self.keywords).arguments.get("size")
            except ValueError:  # older versions of NumPy give these methods no signature
                size = self.keywords.get("size")
        sizes = size if isinstance(size, tuple | list) else [size]
        return arrays.as_shape(sizes) if all(map(is_integer, sizes)) else None


class _Expectation:
    """Turns a probe's result into traced values, the guards that check them, and the memory orders to ask for."""

    def __init__(self, name: str, findings: Findings, shapes: Sequence[Shape | None]) -> None:
        self.name, self.findings, self.shapes = name, findings, iter(shapes)
        self.result = python_calls.Result()
        self.passed = {x.value for x in findings.samples.arrays}
        self.has_arrays, self.highest_rank = False, 0

    def describe(self, example: Any, path: guards.Path) -> tuple[Traced, library_helpers.Orders]:
        cls = type(example)
        if cls is np.ndarray:
            return self._array(example, path)
        if isinstance(example, tuple | list):
            if current().budget and len(self.result.guards) + len(example) > _MAX_PARTS:
                raise Unsupported(f"{self.name}, which gives long lists here", "keep the data in arrays")
            self.result.guards.append(guards.Length(path, len(example)))
            parts = [self.describe(item, guards.Item(path, k)) for k, item in enumerate(example)]
            items = [item for item, _ in parts]
            return new_list(items) if cls is list else tuple.__new__(cls, items), [order for _, order in parts]
        if example is None:
            self.result.guards.append(guards.Is(path, None))
            return None, None
        if cls in NUMBER_TYPES:
            return self.result.number(path, cls), None
        if cls in (np.datetime64, np.timedelta64):
            return as_dates(self.result.ticks(path, example.dtype), example.dtype), None
        if cls in (str, bytes) or cls in RANDOM_OBJECTS:
            self.result.guards.append(guards.TypeIs(path, cls))
            return self.result.object(path, cls), None
        raise Unsupported(f"{self.name}, which gives a {cls.__name__}")

    def _array(self, example: NDArray[Any], path: guards.Path) -> tuple[Traced, library_helpers.Orders]:
        for output in self.findings.written:
            if example is self.findings.samples.arrays[output]:
                return output, None
        self.has_arrays, self.highest_rank = True, max(self.highest_rank, example.ndim)
        twin_dtypes.note(example.dtype)
        order, _ = guards.layout_of(example)
        packed = guards.is_writeable(example) and not self.findings.viewed(example)
        known = next(self.shapes, None)
        shape = known if known is not None and len(known) == example.ndim else [None] * example.ndim
        array = self.result.array(path, example.dtype, shape, order, packed, readonly=not guards.is_writeable(example))
        return as_dates(array, example.dtype) if example.dtype.kind in "mM" else array, order if packed else None
