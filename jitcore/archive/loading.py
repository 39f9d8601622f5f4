"""`load`, and the programs that it returns."""

from __future__ import annotations

import dataclasses
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import jitcore
from jitcore.archive import arrays, file_format, traceback
from jitcore.archive.json_values import Decoder
from jitcore.archive.signature import Signature, describe_call
from jitcore.driver import disk_cache
from jitcore.errors import CompileError, LoadError
from jitcore.ir import ops
from jitcore.ir.graph import Function
from jitcore.ir.text.parser import parse_function
from jitcore.ir.verifier import verify
from jitcore.runtime.calling import entry, guards
from jitcore.runtime.calling.program import Program, native_sites
from jitcore.runtime.calling.sites import NeedsPython, SiteInfo
from jitcore.runtime.calling.tracebacks import drop_own_frames
from jitcore.runtime.platform import selfcheck
from jitcore.toolchain import target
from jitcore.utils.compile_lock import holds_compile_lock

if TYPE_CHECKING:
    from jitcore.driver.compiler import Compiler

T = TypeVar("T")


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
    if problems := selfcheck.problems():
        raise LoadError(f"{path} cannot run here: {'; '.join(problems)}")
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
        self.signature = Signature(archive.parameters, archive.guards)
        self.profiled: Callable[..., Any] | None = None  # the profiler's version of this program
        self._variant = entry.Variant(
            (len(archive.parameters), ()),
            archive.guards,
            code=program.address,
            sites=native_sites(sites),
            recover=self._recover,
            keep=program,
        )
        self.entry = entry.Entry(self._miss)
        self.entry.add(self._variant)

    def _miss(self, /, *args: Any, **keywords: Any) -> Any:
        """Serve a call that has keywords, or arrays in another layout."""
        if diversion := self.entry.diversion:
            return diversion(self, args, keywords)
        if (given := self.signature.bind(args, keywords)) is not None:
            result = self._variant.call(*given)
            if result is not entry.MISS or (result := self._call_conformed(given)) is not entry.MISS:
                return result
        message = f"{self.name} was saved for {self.signature}, and was given {describe_call(args, keywords)}"
        if any(op.kind is ops.PUBLISH for op in self.archive.function().body.walk()):
            message += (
                "\n  If those agree, an earlier call has changed the type of its state, as `total += 0.5` does "
                "after `total = 0`. Call the function once before saving it."
            )
        raise TypeError(message)

    def _call_conformed(self, given: list[Any]) -> Any:
        passed = self.signature.conform(given)
        try:
            result = self._variant.call(*passed)
        finally:
            for position, (original, copy) in enumerate(zip(given, passed, strict=True)):
                if original is not copy and self.signature.is_written(position):
                    original[...] = copy
        return next((original for original, copy in zip(given, passed, strict=True) if copy is result), result)

    def _recover(self, site: int, error: BaseException, args: Any, keywords: Any) -> Any:
        if isinstance(error, NeedsPython):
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
