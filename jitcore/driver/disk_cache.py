"""The disk cache of object code. It is disposable: an entry that cannot be read or written costs only time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
from pathlib import Path

import llvmlite
import numpy as np
import platformdirs

import jitcore

MAX_BYTES = 256 << 20
_SUFFIX = ".jitcore"
_DIGEST_BYTES = 32
_NAME_BYTES = 200
_TRIM_ONE_IN = 16  # writes, since trimming lists the whole directory
_TOP_LEVEL = ("backends", "passes")  # in a checkout, these two packages lie beside jitcore's folder


class NoCache(OSError):
    """There can be no cache in this process."""


def directory() -> Path:
    if chosen := os.environ.get("JITCORE_CACHE_DIR"):
        return Path(chosen)
    with contextlib.suppress(RuntimeError):  # older versions of platformdirs give a relative path instead
        if (usual := platformdirs.user_cache_path("jitcore")).is_absolute():
            return usual
    raise NoCache("this user has no home directory, so there is no cache unless JITCORE_CACHE_DIR is set")


def _sources() -> list[str]:
    """The package's own files, in an order that is the same in every installation. A frozen program has none."""
    found = []
    for package in ("jitcore", *(f"jitcore.{name}" for name in _TOP_LEVEL)):
        spec = importlib.util.find_spec(package)
        for root in (spec and spec.submodule_search_locations) or ():
            for folder, folders, names in os.walk(root):
                folders[:] = sorted(set(folders) - {"__pycache__", *(_TOP_LEVEL if folder == root else ())})
                found += [os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")]
    return found


@functools.cache
def source_digest() -> str:
    """Identifies the compiler across machines, for which the files' times are of no use."""
    text = b"\0".join(Path(path).read_bytes() for path in _sources())
    return hashlib.sha256(text or os.urandom(_DIGEST_BYTES)).hexdigest()  # an unknown compiler is like no other


@functools.cache
def compiler_version() -> str:
    """Changes whenever the compiler does, in a checkout that is being edited too. It reads no file, so it is quick."""
    stamps = [((status := os.stat(path)).st_size, status.st_mtime_ns) for path in _sources()]
    if not stamps:
        raise NoCache("jitcore is installed without its sources, so nothing tells one version's code from another's")
    versions = jitcore.__version__, sys.version, np.__version__, llvmlite.__version__  # some installers fix all times
    return hashlib.sha256(repr((stamps, versions)).encode()).hexdigest()


class DiskCache:
    """Entries are checksummed and written atomically, so any number of processes can share a directory."""

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(f"{compiler_version()}\n{key}".encode(errors="surrogatepass")).hexdigest()
        return directory() / f"{name}{_SUFFIX}"

    def get(self, key: str) -> bytes | None:
        try:
            path = self._path(key)
            stored = path.read_bytes()
        except OSError:
            return None
        data = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _digest(path, data):
            return None
        with contextlib.suppress(OSError):
            path.touch()  # the least recently used go first
        return data.partition(b"\0")[2]

    def put(self, key: str, data: bytes, name: str) -> None:
        """`name` says whose code it is, for those who list the cache."""
        data = name.encode("unicode_escape")[:_NAME_BYTES] + b"\0" + data
        with contextlib.suppress(OSError):
            path = self._path(key)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write_atomically(path, _digest(path, data) + data)
            if int(path.name[:2], 16) % _TRIM_ONE_IN == 0:
                trim(MAX_BYTES)


def _write_atomically(path: Path, data: bytes) -> None:
    """Not through `tempfile`, which on Windows tries billions of names in a directory that it may not write to."""
    temporary = path.with_name(f"partial-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        with open(temporary, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(data)
        temporary.replace(path)  # Windows refuses while another process reads the entry, which then is there already
    finally:
        temporary.unlink(missing_ok=True)


def _digest(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def entries() -> list[tuple[Path, int]]:
    """Each entry with its size, the most recently used first."""
    found = []
    for path in directory().glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):  # another process may have removed it
            status = path.stat()
            found.append((-status.st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found) if _is_ours(path)]


def name_of(path: Path) -> str:
    """The function that an entry was first compiled for."""
    with contextlib.suppress(OSError, UnicodeError), path.open("rb") as file:
        name = file.read(_DIGEST_BYTES + _NAME_BYTES)[_DIGEST_BYTES:].partition(b"\0")[0].decode("unicode_escape")
        if name.isprintable():
            return name
    return "?"


def _is_ours(path: Path) -> bool:
    """The directory is the user's choice, and may hold files of theirs."""
    return path.name.startswith("partial-") or (len(path.stem) == 64 and set(path.stem) <= set("0123456789abcdef"))


def trim(limit: int) -> list[OSError]:
    """Gives why any entries had to stay. Windows does not remove one while another process reads it."""
    refusals = []
    for path, size in entries():
        limit -= size
        if limit < 0 or size == 0:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                refusals.append(error)
    return refusals
