"""`jit`, and the functions that it returns."""

from __future__ import annotations

import functools
import os
import sys
import types
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from jitcore import errors
from jitcore.driver import self_test
from jitcore.interop import threadpools
from jitcore.passes.options import Options
from jitcore.passes.schedule.steps import Schedule
from jitcore.settings import Settings
from jitcore.utils import originals
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.imports import import_or_undo
from jitcore.utils.locks import IMPORTING

if TYPE_CHECKING:
    from concurrent.futures import Future

    from jitcore.driver.dispatcher import Dispatcher
    from jitcore.driver.warm.start import WarmStart
    from jitcore.driver.warm.variant_cache import VariantCache
    from jitcore.explain import Report

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

threadpools.register()


class Jitted(Generic[P, R]):
    """A function that is compiled when it is called."""

    # As a slot, `__call__` can be each instance's own native entry point, with no Python frame before it.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_derived", "_owner", "_settings")
    _jitcore_wraps = "__wrapped__"  # tells the tracer to inline the original when one jitted function calls another
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **keywords: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        functools.update_wrapper(self, function)
        self._settings = settings
        self._derived: dict[Hashable, Any] = {}  # what must stay the same object for as long as this one lives
        self._owner = _owner_for(function, settings) if _can_compile(settings) else None  # of the entry point
        object.__setattr__(self, "__call__", function if self._owner is None else self._owner.entry.call)

    @property
    def _dispatcher(self) -> Dispatcher | None:
        return self._owner.dispatcher() if self._owner else None

    @property
    def compilations(self) -> int:
        """How many programs have been built or loaded for this function."""
        return self._owner.compilations if self._owner else 0

    def explain(self, /, *args: Any, **keywords: Any) -> Report:
        """Compile for these arguments, without running, and report what came of it."""
        _require_native_code()
        dispatcher = self._dispatcher or _dispatcher_for(self.__wrapped__, self._settings, None)
        from jitcore.api import compiling  # the dispatcher has imported it

        return compiling.explain(dispatcher, args, keywords)

    def submit(self, /, *args: P.args, **keywords: P.kwargs) -> Future[R]:
        """Start the call on another thread. `asyncio.wrap_future` makes the result awaitable."""
        with IMPORTING:
            from jitcore.api import futures

        return futures.submit(self.__call__, args, keywords)

    def as_cfunc(self, signature: Any) -> Any:
        """A C function pointer, as a ctypes function that Numba code and `scipy.LowLevelCallable` also accept.

        Args:
            signature: as C or Numba writes it, such as "double (int n, double x[n])" or "float64(float64)".
        """
        _require_native_code()
        with IMPORTING:
            from jitcore.interop import c_signatures, cfunc

        parsed = c_signatures.parse(signature)
        if parsed not in self._derived:
            self._derived.setdefault(parsed, cfunc.function_pointer(self.__call__, self.__wrapped__, parsed))
        return self._derived[parsed]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Jitted[P, R]: ...
    @overload
    def __get__(self: Jitted[Concatenate[Any, Q], R], instance: object, owner: type | None = None) -> Jitted[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _BoundJitted(self, instance)

    def __repr__(self) -> str:
        return f"<jitted {self.__wrapped__!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        with IMPORTING:
            from jitcore.interop import pickling

        return pickling.reduce(self)

    @property
    def _pickle_handle(self) -> Callable[[], Jitted[..., Any]]:
        with IMPORTING:
            from jitcore.interop import pickling

        return self._derived.setdefault(pickling.handle, pickling.handle(self))  # type: ignore[no-any-return]

    def __copy__(self) -> Jitted[P, R]:
        return self  # as for any function

    def __deepcopy__(self, memo: dict[int, Any]) -> Jitted[P, R]:
        return self


class _BoundJitted(functools.partial[Any]):
    """A jitted method of an object. `partial` calls it natively, and `explain` gets the object too."""

    @property
    def __func__(self) -> Any:
        return self.func

    @property
    def __self__(self) -> Any:
        return self.args[0]

    @property
    def __wrapped__(self) -> Any:
        return types.MethodType(self.__func__.__wrapped__, self.__self__)

    def explain(self, /, *args: Any, **keywords: Any) -> Report:
        return self.__func__.explain(self.__self__, *args, **keywords)  # type: ignore[no-any-return]

    def submit(self, /, *args: Any, **keywords: Any) -> Future[Any]:
        return self.__func__.submit(self.__self__, *args, **keywords)  # type: ignore[no-any-return]

    def as_cfunc(self, signature: Any) -> Any:
        """The pointer is valid while the ctypes function lives."""
        return Jitted(self.__wrapped__, self.__func__._settings).as_cfunc(signature)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    _jitcore_wraps = "__wrapped__"
    __doc__ = property(lambda self: self.func.__doc__)


def _owner_for(function: Callable[..., Any], settings: Settings) -> Dispatcher | WarmStart:
    """What serves the function's calls. Unless the cache may spare it, the compiler is imported now, not midway."""
    _import_runtime()
    from jitcore.driver.warm.start import WarmStart
    from jitcore.driver.warm.variant_cache import VariantCache

    cache = VariantCache.of(function, settings)
    make = functools.partial(_dispatcher_for, function, settings, cache)
    return WarmStart(function, cache, make) if cache and not _has_compiler() and cache.is_promising() else make()


def _dispatcher_for(function: Callable[..., Any], settings: Settings, cache: VariantCache | None) -> Dispatcher:
    _import_compiler()
    from jitcore.api import compiling

    return compiling.dispatcher_for(function, settings, Jitted, cache)


def _schedule(text: str) -> Schedule:
    if not text:
        return Schedule()
    _import_compiler()
    from jitcore.api import compiling

    return compiling.parse_schedule(text)


def _has_compiler() -> bool:
    """Whether the compiler is imported. If so, tracing is quick, and serves more functions than the cache can."""
    return "jitcore.trace.tracer" in sys.modules


@functools.cache
@holds_compile_lock
def _import_runtime() -> None:
    """Not at the top of this file, since it needs LLVM, and functions must run where that cannot be loaded."""
    import_or_undo("jitcore.driver.warm.start")


@functools.cache
@holds_compile_lock
def _import_compiler() -> None:
    with originals.restored():
        import_or_undo("jitcore.api.compiling")


@functools.cache
def _platform_problems() -> str:
    found = holds_compile_lock(self_test.problems)()  # it imports LLVM, which is quicker with no garbage collection
    if found:
        warnings.warn(f"jitted functions run as plain Python: {found}", errors.FallbackWarning, stacklevel=5)
    return found


def _require_native_code() -> None:
    if problems := _platform_problems():
        raise errors.CompileError(problems)


def _can_compile(settings: Settings) -> bool:
    if os.environ.get("JITCORE_DISABLE", "") not in ("", "0"):
        return False
    if settings.strict:
        _require_native_code()
    return not _platform_problems()


@overload
def jit(
    fn: Callable[P, R],
    device: str | None = None,
    strict: bool = False,
    size_optimizations: bool = True,
    fastmath: bool = False,
    cache: bool = True,
    schedule: str = "",
) -> Jitted[P, R]: ...
@overload
def jit(
    fn: None = None,
    device: str | None = None,
    strict: bool = False,
    size_optimizations: bool = True,
    fastmath: bool = False,
    cache: bool = True,
    schedule: str = "",
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    fn: Callable[P, R] | None = None,
    device: str | None = None,
    strict: bool = False,
    size_optimizations: bool = True,
    fastmath: bool = False,
    cache: bool = True,
    schedule: str = "",
) -> Any:
    """Compile a NumPy function, as it is written, when it is first called. Also works as `@jit` and `@jit(...)`.

    Args:
        device: "cpu", "cuda", or None to run where the arguments are.
        strict: raise CompileError at a statement that cannot be compiled, instead of leaving it to Python.
        size_optimizations: specialise for the array sizes of the first calls. False gives one program for all sizes.
        fastmath: allow fused multiply-adds, reassociation and reciprocals. NaN and infinity are still honoured.
        cache: keep compiled code on disk, for later processes.
        schedule: how the loops of some kernels run, as `explain` prints it. The others are scheduled automatically.
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', not {device!r}")
    if not isinstance(schedule, str):
        raise TypeError(f"schedule must be text, as in `explain(...).schedule`, not {type(schedule).__name__!r}")
    options = Options(bool(fastmath), _schedule(schedule))
    settings = Settings(device, bool(strict), bool(size_optimizations), bool(cache), options)
    return functools.partial(_wrap, settings=settings) if fn is None else _wrap(fn, settings)


def _wrap(fn: Any, settings: Settings) -> Any:
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(_wrap(fn.__func__, settings))
    if not callable(fn):
        raise TypeError(
            f"jit needs a function, not {type(fn).__name__!r}; options go by keyword, as in jit(strict=True)"
        )
    return Jitted(fn, settings)
