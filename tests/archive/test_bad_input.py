"""What `load` and the IR parser do with input that `save` did not write."""

import contextlib
import io
import json
import random
import re
import sys
import zipfile
from pathlib import Path

import pytest

import jitcore
from jitcore.archive import allowed_names, file_format, loading
from jitcore.ir.text.parser import ParseError, parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import InvalidIR, verify

FIXTURE = Path(__file__).parent / "fixtures" / "format1.jit"
GOOD, MEMBERS = FIXTURE.read_bytes(), file_format.read(FIXTURE)
MANIFEST = json.loads(MEMBERS[file_format.MANIFEST]) | {"saved_by": jitcore.__version__}


@pytest.fixture
def refuses(path, monkeypatch):
    monkeypatch.setattr(loading, "Program", lambda code: pytest.fail("its code was linked"))

    def check(data, reason):
        path.write_bytes(data)
        with pytest.raises(jitcore.LoadError, match=reason):
            jitcore.load(path)

    return check


def with_manifest(**changes):
    return file_format.pack(MEMBERS | {file_format.MANIFEST: json.dumps(MANIFEST | changes).encode()})


def test_truncated(refuses):
    for length in [*range(1, 130, 4), *range(130, len(GOOD), 997), len(GOOD) - 1]:
        refuses(GOOD[:length], "is truncated")


def test_altered(refuses):
    for position in [*range(16, 130), *range(130, len(GOOD), 499), len(GOOD) - 1]:
        data = bytearray(GOOD)
        data[position] ^= 1
        is_longer = position < 44 and data[28:44] > GOOD[28:44] and data[28:44].isdigit()
        refuses(data, "is truncated" if is_longer else "has been altered")
    refuses(GOOD + b"\0", "has been altered")


@pytest.mark.parametrize("data", [b"", b"PK\x03\x04" + bytes(200), b"\x80\x04K\x01.", b"\x93NUMPY"])
def test_foreign(refuses, data):
    refuses(data, "is not a jitcore archive")


def test_newer(refuses):
    refuses(file_format.pack({"anything": b""}, file_format.FORMAT + 1), "is newer than this jitcore's")
    refuses(with_manifest(saved_by="99.0", guards=[["record", "Novel", {}]]), r"is from jitcore 99\.0")


@pytest.mark.parametrize(
    "name",
    ["this.s", "os.system", "eval", "numpy.load", "numpy.f2py", "numpy.f2py.main", "numpy._core", "jitcore.load"],
)
def test_only_listed_names_are_resolved(refuses, name):
    refuses(with_manifest(guards=[["name", name]]), "not one that an archive may use")
    assert "this" not in sys.modules


def test_names_lead_back_to_their_objects():
    assert all(
        allowed_names.resolve(allowed_names.name_of(value)) is value for value in allowed_names._fixed().values()
    )


def test_limits(refuses, monkeypatch):
    deep = json.loads('["tuple", ' * 200 + "0" + "]" * 200)
    refuses(with_manifest(guards=[deep]), "nest deeper than the limit")
    refuses(with_manifest(guards=[["ref", 0]], table=[["ref", 0]]), "nest deeper than the limit")
    refuses(file_format.pack(MEMBERS | {file_format.MANIFEST: b"[" * 10**6}), "is malformed")
    refuses(with_manifest(arrays={"blocks": [2**50], "views": []}), "span more than the limit")
    refuses(with_manifest(guards=[["dtype", "|O"]]), "not one that an archive can hold")
    monkeypatch.setattr(file_format, "MAX_TEXT_BYTES", 100)
    refuses(GOOD, "manifest.json is larger than the limit")
    monkeypatch.setattr(file_format, "MAX_BYTES", 100)
    refuses(GOOD, "is larger than the limit")


def resealed(body):
    return file_format._header(file_format.FORMAT, file_format._HEADER_BYTES + len(body), body) + body


def test_compressed_members_are_not_unpacked(refuses):
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(file_format.MANIFEST, bytes(10**6))
    refuses(resealed(body.getvalue()), "compressed member")


def test_ir_that_cannot_be_rebuilt(refuses):
    manifest = json.dumps(MANIFEST | {"compiler": "another"}).encode()
    for ir in (b"func", b'func "f"() <words=[]> {\n return <site=999>\n}'):
        refuses(file_format.pack(MEMBERS | {file_format.MANIFEST: manifest, file_format.IR: ir}), "cannot be built")


def mutants(text, count):
    """The text with a few tokens dropped, repeated or replaced."""
    rng, tokens = random.Random(0), re.findall(r'"[^"\n]*"|%?\w+|\s+|.', text)
    odd = ["-1", "9" * 30, "1e999", "null", "[]", "{}", '""', '"', "f32(nan)", "c64(1, 2)", "true", "\n", "\0", "²"]
    for _ in range(count):
        changed = list(tokens)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(changed))
            changed[at] = rng.choice(["", changed[at] * 2, rng.choice(odd), rng.choice(tokens), rng.choice(tokens)])
        yield "".join(changed)


def test_fuzzed_manifests_and_zip_structures(path):
    """The checksums are made right, so that the damage gets past them."""
    texts = mutants(MEMBERS[file_format.MANIFEST].decode(), 300)
    files = [file_format.pack(MEMBERS | {file_format.MANIFEST: text.encode()}) for text in texts]
    rng, body = random.Random(0), GOOD[file_format._HEADER_BYTES :]
    for at in [*range(45), *range(len(body) - 200, len(body))]:
        files.append(resealed(body[:at] + rng.randbytes(1) + body[at + 1 :]))
    for data in files:
        path.write_bytes(data)
        with contextlib.suppress(jitcore.LoadError):
            loading.read(path)


def test_fuzzed_ir():
    lines = format_function(parse_function(MEMBERS[file_format.IR].decode()), locations=False)
    for text in [*mutants(lines, 250), *mutants(MEMBERS[file_format.IR].decode(), 50)]:
        with contextlib.suppress(ParseError, InvalidIR):
            function = parse_function(text)
            verify(function)
            printed = format_function(function)
            assert format_function(parse_function(printed)) == printed


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if true {\n" * 1000, "nests more than"),
        ("return <a=" + "[" * 1000, "nests more than"),
        ("return loc(" + '"a" "b":1 from ' * 1000, "nests more than"),
        ("%x: f32[" + "1, " * 100 + "1] = alloc", "more than 64 axes"),
        ("%x: f32[" + "%a + %b + 1, " * 50 + "1] = alloc", "more than 4096 terms"),
        ("%x: f32[f32(1.5)] = alloc", "must be integers"),
        ("yield " + "%a*" * 1000 + "2", "more than 128 factors"),
        ('return <a="' + '\\"' * 100_000, "Unterminated string"),
    ],
    ids=lambda text: text[:20],
)
def test_limits_of_the_parser(body, reason):
    with pytest.raises(ParseError, match=reason):
        parse_function(f'func "f"(%a: i64, %b: i64) {{\n{body}\n}}')
