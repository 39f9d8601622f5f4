"""`load`, and the programs that it returns."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import jitcore
from jitcore.archive import arrays, file_format, traceback
from jitcore.archive.classes import Resembles
from jitcore.archive.json_values import Decoder
from jitcore.archive.signature import Signature, as_python_number, describe_call, redirected
from jitcore.driver import disk_cache, self_test
from jitcore.errors import CompileError, LoadError
from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.text.parser import parse_function
from jitcore.ir.verifier import verify
from jitcore.runtime import entry
from jitcore.runtime.calling import float_errors, guards
from jitcore.runtime.calling.sites import NeedsPython, SiteInfo
from jitcore.runtime.calling.tracebacks import drop_own_frames
from jitcore.runtime.program import Program, native_sites
from jitcore.toolchain import target
from jitcore.utils import pytrees
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.locks import COMPILING

if TYPE_CHECKING:
    from jitcore.driver.compiler import Compiler

T = TypeVar("T")

_MOST_VARIANTS = 32  # of one program; each combination of the classes of its arguments takes one


@dataclasses.dataclass(frozen=True)
class Archive:
    """A file's contents, checked. `code` is None unless it was made by this very compiler for this very processor."""

    path: Path
    name: str
    parameters: list[str]
    guards: list[guards.Guard]
    sites: list[SiteInfo]
    sources: dict[tuple[str, int], str]
    ir: str
    fastmath: bool
    schedule: str
    fixed_layouts: list[int]  # the positions of the array arguments that must not be copied
    numpy_scalars: list[int]  # the words of the Python numbers for which NumPy's may be passed
    code: bytes | None

    @holds_compile_lock
    def function(self) -> Function:
        function = parse_function(self.ir, file_format.IR)
        verify(function)
        if any(op.attrs["site"] not in range(len(self.sites)) for op in function.body.walk() if "site" in op.attrs):
            raise ValueError("its IR names a site that its manifest lacks")
        return function

    def compiler(self) -> Compiler:
        # Imported here, so that loading on the same kind of machine needs none of the compiler.
        from jitcore.driver.compiler import Compiler
        from jitcore.passes.options import Options
        from jitcore.passes.verbs import parse_schedule

        return Compiler.for_target(target.host(), Options(self.fastmath, parse_schedule(self.schedule)))

    @holds_compile_lock
    def compiled(self, store: disk_cache.DiskCache) -> Archive:
        """With `code`. Another release may make other loops than the schedule names, which costs only speed."""
        try:
            compiler, function = self.compiler(), self.function()
            return dataclasses.replace(self, code=compiler.object_code(function, compiler.key(function), store))
        except CompileError as refusal:
            if not self.schedule:
                raise
            warnings.warn(f"{self.path} is scheduled automatically instead: {refusal}", stacklevel=4)
            return dataclasses.replace(self, schedule="").compiled(store)


def load(path: str | os.PathLike[str]) -> Callable[..., Any]:
    """Load a program that `save` wrote. It holds native code: load only files that you would run.

    Raises LoadError, before any of that code runs, if the file is truncated, altered, foreign or too new.
    """
    archive = read(Path(path))
    if problems := self_test.problems():
        raise LoadError(f"{path} cannot run here: {problems}")
    store = disk_cache.DiskCache()
    entry.load_support(store)
    try:
        archive = archive.compiled(store) if archive.code is None else archive
        assert archive.code is not None
        return Loaded(Runner(archive, Program(archive.code), archive.sites))
    except OSError:
        raise
    except Exception as error:
        raise LoadError(f"{path} is malformed: its program cannot be built ({error!r:.200})") from error


def read(path: Path) -> Archive:
    members, saved_by = file_format.read(path), jitcore.__version__
    try:
        manifest = json.loads(members[file_format.MANIFEST])
        saved_by = manifest["saved_by"]
        return _decode(path, manifest, members)
    except Exception as error:  # the checksum holds, so another program or another release wrote this
        what = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        if saved_by == jitcore.__version__:
            raise LoadError(f"{path} is malformed: {what}") from error
        raise LoadError(
            f"{path} is from jitcore {saved_by}, and {jitcore.__version__} cannot read it: {what}"
        ) from error


def _decode(path: Path, manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> Archive:
    decoder = Decoder(manifest["table"], arrays.unpack(manifest["arrays"], members))

    def each(key: str, cls: type[T]) -> list[T]:
        items = [decoder.decode(item) for item in manifest[key]]
        if not all(isinstance(item, cls) for item in items):
            raise TypeError(f"its {key} are of the wrong type")
        return items

    fits = (
        manifest["target"] == dataclasses.asdict(target.host()) and manifest["compiler"] == disk_cache.source_digest()
    )
    return Archive(
        path=path,
        name=str(manifest["name"]),
        parameters=each("parameters", str),
        guards=each("guards", guards.Guard),
        sites=each("sites", SiteInfo),
        sources={(file, int(n)): str(text) for file, lines in manifest["sources"].items() for n, text in lines.items()},
        ir=members[file_format.IR].decode(),
        fastmath=bool(manifest["fastmath"]),
        schedule=str(manifest.get("schedule", "")),
        fixed_layouts=list(map(int, manifest.get("fixed_layouts", ()))),
        numpy_scalars=list(map(int, manifest.get("numpy_scalars", ()))),
        code=members[file_format.OBJECT_CODE] if fits else None,
    )


class Loaded:
    """A saved program. Call it as the function was called when it was saved, with arrays of any size."""

    # As a slot, `__call__` can be each instance's own native entry point, with no Python frame before it.
    __slots__ = ("__call__", "__name__", "__weakref__", "_runner")

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **keywords: Any) -> Any: ...

    def __init__(self, runner: Runner) -> None:
        self._runner, self.__name__ = runner, runner.name
        object.__setattr__(self, "__call__", runner.entry.call)

    def __repr__(self) -> str:
        return f"<loaded {self.__name__}{self._runner.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"cannot pickle a loaded program; load {self._runner.archive.path} where it is needed")


class Runner:
    """The state behind one loaded program."""

    def __init__(self, archive: Archive, program: Program, sites: Sequence[SiteInfo]) -> None:
        self.archive, self.name = archive, archive.name
        self.signature = Signature(archive.parameters, archive.guards, archive.fixed_layouts)
        self.profiled: Callable[..., Any] | None = None  # the profiler's version of this program
        self.entry = entry.Entry(self._miss)
        self._program, self._sites = program, native_sites(sites)
        self._classes = [x for x in archive.guards if isinstance(x, Resembles)]
        self._variants: dict[tuple[tuple[guards.Guard, ...], bool], entry.Variant] = {}
        if self._classes:
            self._new_variant((), converts=False)  # so that malformed guards are found while loading
        else:
            self._variant((), converts=False)

    def _new_variant(self, pins: tuple[guards.Guard, ...], *, converts: bool) -> entry.Variant:
        """With `converts`, it takes NumPy's scalars for Python's wherever that changes nothing."""

        def native(guard: guards.Guard) -> guards.Guard:
            if converts and isinstance(guard, guards.Read) and guard.word in self.archive.numpy_scalars:
                return dataclasses.replace(guard, path=guards.Converted(guard.path, as_python_number))
            return guard

        return entry.Variant(
            (len(self.archive.parameters), ()),
            [*pins, *(native(x) for x in self.archive.guards if not isinstance(x, Resembles))],
            code=self._program.address,
            sites=self._sites,
            recover=functools.partial(self._recover, converts),
            keep=self._program,
        )

    def _variant(self, pins: tuple[guards.Guard, ...], *, converts: bool) -> entry.Variant:
        if known := self._variants.get((pins, converts)):
            return known
        with COMPILING:
            if (pins, converts) not in self._variants:
                if len(self._variants) >= _MOST_VARIANTS:
                    for key in list(self._variants):
                        self.entry.remove(self._variants.pop(key))
                self._variants[pins, converts] = self._new_variant(pins, converts=converts)
                self.entry.add(self._variants[pins, converts], last_resort=converts)
            return self._variants[pins, converts]

    def _miss(self, /, *args: Any, **keywords: Any) -> Any:
        """Serve a call that has keywords, new classes, NumPy's scalars or arrays in another layout."""
        if diversion := self.entry.diversion:
            return diversion(self, args, keywords)
        if float_errors.are_trapped() and guards.FloatErrors(trapped=False) in self.archive.guards:
            raise TypeError(
                f"{self.name} is a loaded program, which cannot notice the floating-point errors that np.errstate or "
                'np.seterr now traps. Call it inside `with np.errstate(all="ignore")`.'
            )
        hint = ""
        if (given := self.signature.bind(args, keywords)) is not None:
            pins, hint = self._pins(given)
            for call in () if hint else (self._call, self._call_conformed):
                if (result := call(pins, given)) is not entry.MISS:
                    return result
            if not hint and (names := self.signature.wrong_layouts(given)):
                hint = f"\n  The memory layout of {' and '.join(names)} is not the saved one. Pass a copy that has it."
        if not hint and any(op.kind is ops.PUBLISH for op in self.archive.function().body.walk()):
            hint = (
                "\n  If those agree, an earlier call has changed the type of its state, as `total += 0.5` does "
                "after `total = 0`. Call the function once before saving it."
            )
        raise TypeError(
            f"{self.name} was saved for {self.signature}, and was given {describe_call(args, keywords)}{hint}"
        )

    def _pins(self, given: list[Any]) -> tuple[tuple[guards.Guard, ...], str]:
        """The guards for the classes of this call, or else a line on the one that does not agree."""
        pins: list[guards.Guard] = []
        for wanted in self._classes:
            try:
                cls = type(guards.follow(wanted.path, given))
            except (AttributeError, LookupError, TypeError):
                return (), "\n  An item or an attribute is missing."
            if (found := wanted.pins(cls)) is None:
                return (
                    (),
                    f"\n  {cls.__name__} differs from the saved class {wanted.ancestry[0]} in what the program uses.",
                )
            pins += found
        return tuple(dict.fromkeys(pins)), ""

    def _call(self, pins: tuple[guards.Guard, ...], given: list[Any]) -> Any:
        result = self._variant(pins, converts=False).call(*given)
        if result is entry.MISS and self.archive.numpy_scalars:
            return self._variant(pins, converts=True).call(*given)
        return result

    def _call_conformed(self, pins: tuple[guards.Guard, ...], given: list[Any]) -> Any:
        passed = self.signature.conform(given)
        copies = [(k, given[k], copy) for k, copy in enumerate(passed) if copy is not given[k]]
        try:
            result = self._call(pins, passed)
        finally:
            for position, original, copy in copies:
                if self.signature.is_written(position):
                    original[...] = copy

        def in_originals(x: Any) -> Any:
            for _, original, copy in copies if type(x) is np.ndarray else ():
                if x is copy:
                    return original
                if x.dtype == copy.dtype and guards.overlap(x, copy):
                    return redirected(x, copy, original)
            return x

        return pytrees.replace(result, in_originals, {})

    def _recover(self, converts: bool, site: int, error: BaseException, args: Any, keywords: Any) -> Any:
        if converts and isinstance(error, ZeroDivisionError | OverflowError):
            error = TypeError(f"{self.name} was saved for Python's numbers, which here differ from NumPy's: {error}")
        elif isinstance(error, NeedsPython):
            error = OverflowError(f"{error}, which compiled code cannot follow")
        if site in range(len(self.archive.sites)) and isinstance(error, Exception):
            error = traceback.with_both_tracebacks(error, self.archive, site)
        try:
            raise error
        except BaseException:
            drop_own_frames(error)
            raise  # unlike `raise error`, this does not add the present frame again
        finally:
            del error  # the traceback may hold this frame, which would otherwise hold the error and the arguments
