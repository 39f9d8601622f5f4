"""The disk cache."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import jitcore
from jitcore.driver import disk_cache
from jitcore.toolchain import parallel
from jitcore.trace.source.excerpt import excerpt

X = np.arange(50.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    jitcore.jit(abs)  # the support module is cached too, but only by whichever test comes first
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """Counts the programs that reach LLVM."""
    texts, compile_objects = [], parallel.compile_objects
    monkeypatch.setattr(parallel, "compile_objects", lambda *args: texts.append(args[0]) or compile_objects(*args))
    return texts


def test_the_key_is_the_program_and_not_its_text(tmp_path, builds):
    def run(source, **options):
        file = tmp_path / f"version{len(list(tmp_path.iterdir()))}.py"
        file.write_text(source)
        return jitcore.jit(runpy.run_path(str(file))["f"], strict=True, **options)(X)[1], len(builds)

    assert run("def f(x): return x * 2") == (2, 1)
    assert run("# a comment\ndef f(y):\n    return y * 2") == (2, 1)
    assert run("def f(x): return x * 3") == (3, 2)
    assert run("def f(x): return x * 3", fastmath=True) == (3, 3)
    assert run("def f(x): return x * 3", cache=False) == (3, 4)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_rebuilt_silently(builds, damage):
    jitcore.jit(lambda x: x + 1)(X)
    [path] = [path for path, _ in disk_cache.entries() if disk_cache.name_of(path) == "<lambda>"]
    path.write_bytes(damage(path.read_bytes()))
    assert [jitcore.jit(lambda x: x + 1)(X)[0] for _ in range(2)] == [1, 1]
    assert len(builds) == 2


def test_a_directory_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file")
    assert jitcore.jit(lambda x: x + 1)(X)[0] == 1


def test_the_least_recently_used_go_and_the_users_files_stay(folder, monkeypatch):
    store = disk_cache.DiskCache()
    for age, key in enumerate("abc"):
        store.put(key, bytes(1000), "f")
        os.utime(store._path(key), (age, age))
    (folder / "mine.jitcore").write_bytes(bytes(10_000))
    store.get("a")
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2500)
    monkeypatch.setattr(disk_cache, "_TRIM_ONE_IN", 1)
    store.put("d", bytes(1000), "f")
    assert [key for key in "abcd" if store.get(key)] == ["a", "d"]
    assert (folder / "mine.jitcore").exists()


def test_an_entry_in_use_does_not_keep_the_others(monkeypatch):
    def unlink_as_windows_does(path, missing_ok):
        if path == in_use:
            raise PermissionError(13, "in use", path)
        os.unlink(path)

    for key in "abc":
        disk_cache.DiskCache().put(key, b"code", "f")
    in_use, _ = disk_cache.entries()[0]
    monkeypatch.setattr(type(in_use), "unlink", unlink_as_windows_does)
    assert [error.filename for error in disk_cache.trim(0)] == [in_use] == [path for path, _ in disk_cache.entries()]


RACER = """
from jitcore.driver import disk_cache
store = disk_cache.DiskCache()
for turn in range(300):
    key = str(turn % 5)
    store.put(key, key.encode() * 50_000, "f")
    assert store.get(key) in (None, key.encode() * 50_000)
    if turn % 7 == 0:
        disk_cache.trim(100_000)
"""


def test_processes_may_write_read_and_trim_at_once():
    racers = [subprocess.Popen([sys.executable, "-c", RACER]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]


def test_an_excerpt_keeps_the_imports_the_definition_and_the_line_numbers():
    kept = "@decorator(\n    1,\n)\ndef f(\n    x,\n):\n# a comment\n\n    return x\n"
    text = f"from a import (\n    b,\n)\nc = 1\ndef g():\n    pass\n{kept}d = 2"
    assert excerpt(text, 7) == f"from a import (\n    b,\n)\n\n\n\n{kept}"
