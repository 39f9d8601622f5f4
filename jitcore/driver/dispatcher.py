"""A jitted function: compiles a variant for each new kind of call, and hands it to the native entry point."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from jitcore import errors, explain
from jitcore.driver import recompile_reasons
from jitcore.driver.compiler import DumpError
from jitcore.driver.disk_cache import DiskCache
from jitcore.driver.routes import router
from jitcore.ir.analysis.restartable import repeatable_sites
from jitcore.ir.location import Origin
from jitcore.runtime.calling import entry, tracebacks
from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.calling.guards import Guard
from jitcore.runtime.calling.program import Program, native_sites
from jitcore.runtime.calling.sites import NeedsPython, SiteInfo
from jitcore.runtime.cuda.driver import DeviceError
from jitcore.settings import Settings
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.signals import NoDerivative
from jitcore.utils.compile_lock import holds_compile_lock

if TYPE_CHECKING:
    from jitcore.driver.routes.gpu_arrays import ResidentCalls

MAX_VARIANTS = 128  # of one function


class Declined(Exception):
    """The call must run as plain Python. So must every call that passes `guards`."""

    def __init__(self, message: str, origin: Origin | None, guards: tuple[Guard, ...]) -> None:
        self.message, self.origin, self.guards = message, origin, guards


class _OnGpu(Exception):
    """The arguments lead to arrays on the GPU, so `calls` serves those that pass `guards`."""

    def __init__(self, calls: ResidentCalls, guards: tuple[Guard, ...]) -> None:
        self.calls, self.guards = calls, guards


class Dispatcher:
    """The state behind one jitted function."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        self.function, self.settings = function, settings
        self.plain = function  # serves the calls that cannot be compiled
        self.name = getattr(function, "__qualname__", None) or type(function).__name__
        self.sizes = SizeHistory(settings.size_optimizations)
        self.programs: dict[str, Program] = {}
        self.variants: list[entry.Variant] = []
        self.recompilations: list[str] = []  # why each variant after the first was needed
        self.profiled: Callable[..., Any] | None = None  # the profiler's version of this function
        self._warned: set[str] = set()
        entry.load_support(DiskCache() if settings.cache else None)
        self.entry = entry.Entry(self._miss)
        self._gpu = router.GpuRoute(self)

    def _miss(self, /, *args: Any, **keywords: Any) -> Any:
        """Serve a call that no variant's guards accepted."""
        calls = self._gpu.for_arguments(args, keywords)
        if calls and (result := calls.call(args, keywords)) is not entry.MISS:
            return result
        if (serve := router.route(self, args, keywords)) is not None:
            return serve()
        if diversion := self.entry.diversion:
            return diversion(self, args, keywords)
        if sys.is_finalizing():  # imports fail, and a daemon thread may have been stopped in its turn
            return self.fall_back("Python is shutting down, which is too late to compile", None, args, keywords)
        tried = len(self.variants)
        while True:
            candidates, compiled = self._new_variants(tried, args, keywords)
            tried += len(candidates)
            for variant in candidates:
                try:
                    if (result := variant.call(*args, **keywords)) is not entry.MISS:
                        return result
                except BaseException as error:
                    tracebacks.drop_own_frames(error)
                    raise
            if compiled:
                self._decline("its arguments or globals keep changing while it is compiled", None)
                return self.plain(*args, **keywords)

    @holds_compile_lock
    def _new_variants(
        self, tried: int, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[list[entry.Variant], bool]:
        """Those after the first `tried`, and whether this call had to compile: another thread may have done so."""
        if compiles := tried == len(self.variants):
            self._add_variant(args, keywords)
        return self.variants[tried:], compiles

    def _add_variant(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        shape = len(args), tuple(keywords)
        if self.variants and (why := recompile_reasons.reason(self.function, self.variants[-1], args, keywords)):
            self.recompilations.append(why)
        try:
            if len(self.variants) >= MAX_VARIANTS:
                what = f"it has been compiled for {MAX_VARIANTS} kinds of call, which is the limit"
                raise Declined(errors.describe(what, None, "keep types and structure the same between calls"), None, ())
            traced = self._trace(args, keywords)
            recover = functools.partial(self._recover, traced.sites, repeatable_sites(traced.function))
            program = self._program(traced)
            variant = entry.Variant(
                shape,
                traced.guards,
                code=program.address,
                sites=self._sites(traced.sites),
                recover=recover,
                keep=program,
            )
        except _OnGpu as found:
            variant = entry.Variant(shape, found.guards, python=found.calls)
        except Declined as declined:
            self._decline(declined.message, declined.origin, declined.__cause__)
            variant = entry.Variant(shape, declined.guards, python=self.plain)
        self.variants.append(variant)
        # A refusal knows only the guards up to where it gave up, so it must not hide the programs that exist.
        self.entry.add(variant, last_resort=variant.is_python)

    def _run_tracer(self, args: Sequence[Any], keywords: dict[str, Any], sizes: SizeHistory) -> tracer.TraceResult:
        return tracer.trace(self.function, args, keywords, sizes)

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tracer.TraceResult:
        try:
            return self._run_tracer(args, keywords, self.sizes)
        except tracer.Refused as refused:
            if calls := self._gpu.for_state(refused.examples, args, keywords):
                raise _OnGpu(calls, refused.guards) from None
            if isinstance(refused.reason, NoDerivative):
                raise self._cannot_compile(refused) from None
            raise Declined(_described(refused), refused.reason.origin, refused.guards) from None
        except Exception as error:
            raise _our_bug(error, ()) from error

    def _sites(self, table: Sequence[SiteInfo]) -> list[entry.Site]:
        return native_sites(table)

    def _program(self, traced: tracer.TraceResult) -> Program:
        compiler = self.settings.compiler()
        try:
            key = compiler.key(traced.function)
            if key not in self.programs:
                cache = DiskCache() if self.settings.cache else None
                self.programs[key] = compiler.load(compiler.object_code(traced.function, key, cache))
        except errors.CompileError as refusal:  # of a step in the user's schedule, which must not go unnoticed
            raise errors.CompileError(f"cannot compile {self.name}: {refusal}") from None
        except (DumpError, DeviceError):
            raise
        except Exception as error:
            raise _our_bug(error, traced.guards) from error
        return self.programs[key]

    def fall_back(self, message: str, origin: Origin | None, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Run this one call as plain Python."""
        self._decline(message, origin)
        return self.plain(*args, **keywords)

    def _decline(self, message: str, origin: Origin | None, cause: BaseException | None = None) -> None:
        if self.settings.strict:
            raise errors.CompileError(f"cannot compile {self.name}: {message}") from cause
        if message not in self._warned:
            code = getattr(self.function, "__code__", None)
            file, line = (
                (origin.file, origin.line) if origin else (code.co_filename, code.co_firstlineno) if code else ("", 0)
            )
            warnings.warn_explicit(f"{self.name} runs as plain Python: {message}", errors.FallbackWarning, file, line)
            self._warned.add(message)

    def _recover(
        self, sites: list[SiteInfo], repeatable: set[int], site: int, error: BaseException, args: Any, keywords: Any
    ) -> Any:
        """A call has ended with an error, at this site."""
        if site < 0:
            raise error
        origin = sites[site].origin
        if isinstance(error, NeedsPython | UnexpectedResult):
            if site in repeatable and not self.settings.strict:
                fix = "convert the value to one fixed NumPy type there"
                return self.fall_back(errors.describe(str(error), origin, fix), origin, args, keywords)
            kind = OverflowError if isinstance(error, NeedsPython) else errors.CompileError
            error = kind(f"{error}, which compiled code cannot follow")
        try:
            raise tracebacks.through_user_frames(error, origin)
        except BaseException:
            tracebacks.drop_own_frames(error)
            raise  # unlike `raise error`, this does not add the present frame again
        finally:
            del error  # the traceback holds this frame, which would otherwise hold the error and the arguments

    @holds_compile_lock
    def trace_only(self, args: Sequence[Any], keywords: dict[str, Any], sizes: SizeHistory) -> tracer.TraceResult:
        """A trace that is not for running now, so there is nothing to fall back to."""
        try:
            return self._run_tracer(args, keywords, sizes)
        except tracer.Refused as refused:
            raise self._cannot_compile(refused) from None

    def _cannot_compile(self, refused: tracer.Refused) -> errors.CompileError:
        return errors.CompileError(f"cannot compile {self.name}: {_described(refused)}")

    @holds_compile_lock
    def explain(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> explain.Report:
        calls = self._gpu.for_arguments(args, keywords)
        if calls and (report := calls.explain(args, keywords)):
            return report
        try:
            traced = self._run_tracer(args, keywords, self.sizes.copy())
        except tracer.Refused as refused:
            calls = self._gpu.for_state(refused.examples, args, keywords)
            if calls and (report := calls.explain(args, keywords)):
                return report
            raise self._cannot_compile(refused) from None
        return explain.make_report(traced.function, self.settings.compiler(), self.recompilations)


def _described(refused: tracer.Refused) -> str:
    return errors.describe(f"it uses {refused.reason.what}", refused.reason.origin, refused.reason.fix)


def _our_bug(error: Exception, guards: tuple[Guard, ...]) -> Declined:
    what = f"the compiler failed with {type(error).__name__}: {str(error)[:200]}. This is a bug in jitcore"
    return Declined(
        errors.describe(what, None, "please report it; strict=True shows the whole traceback"), None, guards
    )
