"""The file: one line that identifies and checksums it, then an uncompressed ZIP archive.

The first line has this form in every version of the format, so any release can say why it refuses a file.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path

from jitcore.errors import LoadError
from jitcore.utils.formatting import size

FORMAT = 1
MANIFEST, IR, OBJECT_CODE = "manifest.json", "program.ir", "program.o"
MAX_BYTES = 16 << 30  # of the file, and of the memory that its arrays span
MAX_TEXT_BYTES = 16 << 20  # of the manifest, and of the IR

_MAGIC = b"jitcore archive "
_HEADER = re.compile(rb"(jitcore archive (\d{4}) length (\d{16}) sha256 )([0-9a-f]{64})\n")


def _header(version: int, length: int, body: bytes) -> bytes:
    start = _MAGIC + b"%04d length %016d sha256 " % (version, length)
    digest = hashlib.sha256(start)
    digest.update(body)
    return start + digest.hexdigest().encode() + b"\n"


_HEADER_BYTES = len(_header(FORMAT, 0, b""))


def pack(members: Mapping[str, bytes], version: int = FORMAT) -> bytes:
    """Equal members give equal bytes: there are no timestamps."""
    file = io.BytesIO()
    file.write(bytes(_HEADER_BYTES))  # so that the offsets in the archive are right for the whole file
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    body = file.getbuffer()[_HEADER_BYTES:].tobytes()
    return _header(version, _HEADER_BYTES + len(body), body) + body


def write(path: Path, members: Mapping[str, bytes]) -> None:
    """A reader sees the old file or the whole new one, even after a crash."""
    if problem := _too_large({name: len(data) for name, data in members.items()}):
        raise ValueError(f"cannot save {path}: {problem}")
    temporary = path.parent / f".jitcore-{secrets.token_hex(8)}.partial"
    try:
        with temporary.open("xb") as file:
            file.write(pack(members))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def read(path: Path) -> dict[str, bytes]:
    """The members of a file whose checksum is right. Nothing past the first line is parsed before that is known."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if not header or not _MAGIC.startswith(header[: len(_MAGIC)]):
            raise LoadError(f"{path} is not a jitcore archive")
        if len(header) < _HEADER_BYTES:
            raise LoadError(f"{path} is truncated: it ends within its first line")
        if not (fields := _HEADER.fullmatch(header)):
            raise LoadError(f"{path} has been altered: its first line is malformed")
        version, length, actual = int(fields[2]), int(fields[3]), os.fstat(file.fileno()).st_size
        if actual < length:
            raise LoadError(f"{path} is truncated: it has {actual:,} of its {length:,} bytes")
        if actual > MAX_BYTES:
            raise LoadError(f"{path} is larger than the limit of {size(MAX_BYTES)}")
        body = file.read()
    if header != _header(version, length, body):
        raise LoadError(f"{path} has been altered: its checksum does not match")
    if version > FORMAT:
        raise LoadError(f"{path} has format {version}, which is newer than this jitcore's {FORMAT}; upgrade jitcore")
    try:
        return _unzip(header + body)
    except (zipfile.BadZipFile, EOFError, NotImplementedError, OverflowError, RuntimeError, ValueError) as error:
        raise LoadError(f"{path} is malformed: {error}") from None


def _unzip(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        # With these two rules, the members cannot take more memory than the file does.
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it has a compressed member")
        if sum(member.compress_size for member in members) > len(data):
            raise ValueError("its members overlap")
        if problem := _too_large({member.filename: member.file_size for member in members}):
            raise ValueError(problem)
        return {member.filename: archive.read(member) for member in members}


def _too_large(sizes: Mapping[str, int]) -> str | None:
    for name in (MANIFEST, IR):
        if sizes.get(name, 0) > MAX_TEXT_BYTES:
            return f"{name} is larger than the limit of {size(MAX_TEXT_BYTES)}"
    return f"it is larger than the limit of {size(MAX_BYTES)}" if sum(sizes.values()) > MAX_BYTES else None
