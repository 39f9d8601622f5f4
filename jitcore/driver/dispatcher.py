"""Compiles a variant for each new kind of call, and hands it to the native entry point."""

from __future__ import annotations

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, Protocol

from jitcore import errors
from jitcore.driver import exactness, recompile_reasons, self_test
from jitcore.driver.adapter import Adapter, Candidate
from jitcore.driver.compiler import DumpError
from jitcore.driver.cost_model.estimates import Estimate
from jitcore.driver.cost_model.metering import metered
from jitcore.driver.disk_cache import DiskCache
from jitcore.driver.fallback import Declined, Fallback, Warner, is_about_a_type
from jitcore.driver.ledger import Ledger, Terms
from jitcore.driver.programs import Programs, compiler_for
from jitcore.driver.warm.start import WarmStart
from jitcore.driver.warm.variant_cache import Stored, VariantCache
from jitcore.ir.analysis.restartable import repeatable_sites
from jitcore.runtime import entry
from jitcore.runtime.calling import tracebacks
from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.calling.frame_cells import Surprise
from jitcore.runtime.calling.guards import FloatErrors, Guard, Is
from jitcore.runtime.calling.sites import NeedsPython, SiteInfo
from jitcore.runtime.cuda.driver import DeviceError
from jitcore.runtime.program import Program
from jitcore.settings import Settings
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import OverBudget
from jitcore.trace.core.signals import NoDerivative, Unsupported
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.progress import announced_if_slow

_describe = functools.lru_cache(errors.describe)  # a call may meet the same surprise each time


class Router(Protocol):
    """Takes the calls whose arrays belong to another library. No guard accepts those, so they all miss."""

    def serve(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The call's result, or `entry.MISS` if it is an ordinary one."""

    def for_state(
        self, read: Iterable[Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Callable[..., Any] | None:
        """What serves a call that the tracer refused after it had `read` such an array from outside the arguments."""


class Dispatcher:
    """The variants of one function. Its parts say how a call is traced, compiled, or else served."""

    def __init__(
        self, adapter: Adapter, settings: Settings, programs: Programs | None = None, fallback: Fallback | None = None
    ) -> None:
        self.adapter, self.function, self.settings = adapter, adapter.function, settings
        self.programs = programs or Programs()
        self.fallback = fallback or Fallback(self.function, Warner(self.function, settings.strict))
        self.name = self.fallback.warner.name
        self.router: Router | None = None
        self.cache: VariantCache | None = None
        self.sizes = SizeHistory(settings.size_optimizations, on_device=settings.device == "cuda")
        self.variants: list[entry.Variant] = []
        self._ledgers: list[Ledger] = []
        self._slight: Counter[frozenset[Guard]] = Counter()  # by the types and the code that they are for
        self._are_exact = True  # whether all its programs are known to give Python's own bits
        self.recompilations: list[str] = []  # why each variant after the first was needed
        self.profiled: Callable[..., Any] | None = None  # the profiler's version of this function
        if failure := self_test.failure():
            raise errors.CompileError(failure)
        entry.load_support(DiskCache() if settings.cache else None)
        self.entry = entry.Entry(self._miss)

    @property
    def compilations(self) -> int:
        return len(self.programs.loaded)

    def dispatcher(self) -> Dispatcher:
        """A jitted function asks this of whichever owns its entry point, which may also be a `WarmStart`."""
        return self

    def take_over(self, start: WarmStart) -> Callable[..., Any]:
        """Go on as if its variants had been traced here. Gives what its entry point is to call on a miss."""
        self.entry, self.variants, self.programs.loaded = start.entry, list(start.variants), start.programs
        self._ledgers = list(start.ledgers)
        if start.latest:
            self._are_exact = False
            self.sizes.state, self.recompilations = start.latest.sizes, list(start.latest.recompilations)
        return self._miss

    def _miss(self, /, *args: Any, **keywords: Any) -> Any:
        """Serve a call that no variant's guards accepted."""
        if self.router and (result := self.router.serve(args, keywords)) is not entry.MISS:
            return result
        if diversion := self.entry.diversion:
            return diversion(self, args, keywords)
        if sys.is_finalizing():  # imports fail, and a daemon thread may have been stopped with the compile lock
            why = "Python is shutting down, which is too late to compile"
            return self.fallback.for_call(Declined(why), args, keywords)
        tried, attempts = len(self.variants), 2  # another thread may change something, once, during the first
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
            if not (attempts := attempts - compiled):
                why = "its arguments or globals keep changing while it is compiled"
                return self.fallback.for_call(Declined(why), args, keywords)

    def prepare(self, *args: Any) -> None:
        """Make the first variant, for a call that is about to be made."""
        if not self.entry.diversion and not sys.is_finalizing():
            self._new_variants(0, args, {})

    @holds_compile_lock
    def _new_variants(
        self, tried: int, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[list[entry.Variant], bool]:
        """Those after the first `tried`, and whether this call had to compile: another thread may have done so."""
        if compiles := tried == len(self.variants):
            if self.variants and (why := recompile_reasons.reason(self.function, self.variants[-1], args, keywords)):
                self.recompilations.append(why)
            with self.programs.compiling(), announced_if_slow(f"compiling {self.name}"):
                variant = self._variant(args, keywords)
            self.variants.append(variant)
            # A refusal knows only the guards up to where it gave up, so it must not hide the programs that exist.
            self.entry.add(variant, last_resort=variant.is_python)
        return self.variants[tried:], compiles

    def _variant(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> entry.Variant:
        shape = len(args), tuple(keywords)
        needs_pythons_bits = any(ledger.may_have_diverted(args, keywords) for ledger in self._ledgers)
        try:
            traced, estimate = self._trace(args, keywords)
            if (trapped := FloatErrors(trapped=True)) in traced.guards and not self.settings.strict:
                # NumPy would repeat each operation of the program, so plain Python is quicker.
                return entry.Variant(shape, [trapped], python=self.fallback.plain)
            self.adapter.admit(traced)
            if estimate and estimate.is_slight:
                self._ration(traced)
            repeatable = repeatable_sites(traced.function)
            traced, terms = self._with_terms(traced, estimate, needs_pythons_bits)
            ledger = Ledger(self.entry, self.fallback.unaided, terms)
            recover = functools.partial(self.recover, traced.sites, repeatable, ledger)
            compiler_for(self.settings).add_warnings(traced.function, traced.sites)
            program = self._program(traced)
            self._store(traced, repeatable, terms, program, args, keywords)
            self._ledgers.append(ledger)
            return ledger.open(shape, traced.guards, program, self.adapter.site_handlers(traced.sites), recover)
        except tracer.Refused as refused:
            if self.router and (serve := self.router.for_state(refused.examples, args, keywords)):
                return entry.Variant(shape, refused.guards, python=serve)
            declined = Declined.because(refused.reason, refused.guards)
            if isinstance(refused.reason, NoDerivative):
                raise self.fallback.warner.cannot_compile(declined.message) from None
        except Declined as error:
            declined = error.with_traceback(None)  # or it would be in a cycle with this frame and its arguments
        if needs_pythons_bits:  # compiled parts of it might not give them either
            self.fallback.warner.warn(declined)
            return entry.Variant(shape, declined.guards, python=self.fallback.unaided())
        serve = self.fallback.for_kind(declined, args, keywords)
        return entry.Variant(shape, declined.guards, python=serve)

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Candidate:
        if len(self.variants) >= self.adapter.max_variants:
            what = f"it has been compiled for {self.adapter.max_variants} kinds of call, which is the limit"
            fix = "keep types, and values such as an axis, the same between calls; `explain` lists what has changed"
            raise Declined(errors.describe(what, None, fix))
        try:
            return self.adapter.trace(args, keywords, self.sizes)
        except (tracer.Refused, Declined):
            raise
        except Exception as error:
            raise Declined.by_our_bug(error) from error

    def _ration(self, traced: tracer.TraceResult) -> None:
        """A cheap function would never repay a program for each length of a tuple, or each number of parts."""
        if self.adapter.thrifty and not self.sizes.on_device:
            kind = frozenset(x for x in traced.cheap_guards if is_about_a_type(x) or isinstance(x, Is))
            self._slight[kind] += 1
            if self._slight[kind] > self.adapter.max_slight_variants:
                what = "a little work on lengths or values that keep changing, each of which would be compiled anew"
                raise Declined.because(OverBudget(what, "pass arrays, or keep them the same"), traced.cheap_guards)

    def _with_terms(
        self, traced: tracer.TraceResult, estimate: Estimate | None, needs_pythons_bits: bool
    ) -> tuple[tracer.TraceResult, Terms | None]:
        """The trace to compile, and the terms on which Python may take its calls, if nobody could tell."""
        if estimate is None or self.sizes.on_device:
            return traced, None
        is_exact = exactness.is_exact(traced.function, fastmath=self.settings.options.fastmath)
        if needs_pythons_bits and not is_exact:
            what = "calls like some that it has already run, which compiled code would round differently"
            raise Declined.because(Unsupported(what, "pass arrays, or lists of one item type"), traced.cheap_guards)
        self._are_exact &= is_exact
        # A detour copies nothing, and so cannot tell this program's lists from those of an earlier one.
        if not (self._are_exact if traced.copied else is_exact):
            return traced, None
        traced, meter = metered(traced)
        gain = max(estimate.gain + estimate.overhead, 0) if estimate.is_slight else math.inf
        return traced, Terms(len(traced.cheap_guards), gain, meter)

    def _program(self, traced: tracer.TraceResult) -> Program:
        try:
            return self.programs.get(traced, self.settings)
        except errors.CompileError as refusal:  # of a step in the user's schedule, which must not go unnoticed
            raise self.fallback.warner.cannot_compile(str(refusal)) from None
        except (DumpError, DeviceError):
            raise
        except Exception as error:
            raise Declined.by_our_bug(error, traced.guards) from error

    def _store(
        self,
        traced: tracer.TraceResult,
        repeatable: set[int],
        terms: Terms | None,
        program: Program,
        args: Any,
        keywords: Any,
    ) -> None:
        """For later processes, unless they could not get this far without the compiler."""
        key = self.programs.key_of(program)
        if self.cache and self.cache.count == len(self.variants) and key and not traced.uses_hashes:
            history = self.sizes.state, tuple(self.recompilations)
            stored = Stored(traced.guards, tuple(traced.sites), tuple(repeatable), terms and terms[:], key, *history)
            self.cache.put(args, keywords, stored)

    def recover(
        self,
        sites: Sequence[SiteInfo],
        repeatable: Container[int],
        ledger: Ledger,
        site: int,
        error: BaseException,
        args: Any,
        keywords: Any,
    ) -> Any:
        """A call has ended with an error, at this site."""
        if site < 0:
            raise error
        origin = sites[site].origin
        if isinstance(error, Surprise):
            what = "a number or a library's result does not fit the type that was compiled for it"
            fix = "keep ints within 64 bits, and results of one kind"
            self.fallback.warner.warn(Declined(_describe(what, origin, fix), origin), "in part ")
            ledger.cut_short(args, keywords)
            try:
                return self.fallback.resume(error.stack, args)
            except BaseException as raised:
                tracebacks.drop_own_frames(raised)
                raise
        if site in repeatable and self.fallback.repeats_errors:
            ledger.restarted(args, keywords)
            return self.fallback.for_call(Declined("", origin), args, keywords)
        if isinstance(error, NeedsPython | UnexpectedResult):
            if site in repeatable and not self.settings.strict:
                fix = "convert the value to one fixed NumPy type there" if isinstance(error, UnexpectedResult) else ""
                ledger.restarted(args, keywords)
                return self.fallback.for_call(Declined(_describe(str(error), origin, fix), origin), args, keywords)
            kind = OverflowError if isinstance(error, NeedsPython) else errors.CompileError
            error = kind(f"{error}, which compiled code cannot follow")
        ledger.cut_short(args, keywords)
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
            return self.adapter.trace(args, keywords, sizes).traced
        except tracer.Refused as refused:
            raise self.fallback.warner.cannot_compile(Declined.because(refused.reason).message) from None
