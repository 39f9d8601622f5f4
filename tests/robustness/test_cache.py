"""Whatever happens to the cache or to the source files, the answer is that of the code that was loaded."""

from pathlib import Path

import numpy as np
import pytest

from jitcore.cli import main
from tests.robustness.programs import affine, check_affine, finish, jit, load, run, start
from tests.support.systems import needs_posix

ONES = np.ones(4)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbled": lambda data: data[:100] + bytes(byte ^ 0x55 for byte in data[100:-100]) + data[-100:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_replaced(cache, damage):
    compiled = jit(affine)
    others = set(cache.glob("*"))
    check_affine(compiled, 100)
    intact = {entry: entry.read_bytes() for entry in set(cache.glob("*")) - others}
    for entry, data in intact.items():
        entry.write_bytes(damage(data))
    check_affine(jit(affine), 100)
    assert intact and {entry: entry.read_bytes() for entry in intact} == intact


def test_a_cache_that_cannot_be_written_costs_only_time(cache):
    cache.touch()
    check_affine(jit(affine), 100)


@needs_posix
def test_a_user_with_no_home_directory_has_no_cache(monkeypatch, tmp_path, capsys):
    for name in ("JITCORE_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    check_affine(jit(affine), 100)
    assert not list(tmp_path.iterdir())
    assert (main(["cache"]), main(["cache", "clear"])) == (0, 1)
    assert all("JITCORE_CACHE_DIR" in text for text in capsys.readouterr())


def test_an_installation_without_sources_trusts_no_stored_code(cache, tmp_path):
    script = """
        import os
        os.walk = lambda *args, **keywords: ()  # as in a frozen program
        from jitcore.archive.loading import read
        if os.path.exists("affine.jit"):
            print(read(Path("affine.jit")).code)
            check_affine(jitcore.load("affine.jit"), 100)
        else:
            jitcore.save(affine, "affine.jit", np.ones(5))
    """
    assert [run(script, tmp_path) for _ in range(2)] == ["", "None"]
    assert not cache.exists()


def test_an_entry_that_cannot_be_replaced_leaves_nothing_behind(cache, monkeypatch):
    def refuse(*paths):
        raise PermissionError("as on Windows, while another process reads it")

    monkeypatch.setattr(Path, "replace", refuse)
    check_affine(jit(affine), 100)
    assert not list(cache.iterdir())


def test_processes_fill_one_cache_at_once(cache, tmp_path):
    script = "for size in (10, 20, 30): check_affine(jit(affine), size)"
    for process in [start(script, tmp_path) for _ in range(2)]:
        finish(process)
    entries = {path: path.stat().st_ino for path in cache.iterdir()}
    check_affine(jit(affine), 20)
    assert entries and {path: path.stat().st_ino for path in cache.iterdir()} == entries


SOURCE = """
import numpy as np
FACTOR, TABLE = {}, np.full(4, {})
def helper(a):
    return a * {}
def f(a):
    return helper(a) * FACTOR * TABLE
"""


def test_an_edited_constant_array_or_helper_is_never_stale(cache, tmp_path):
    for numbers in ((2, 2, 2), (3, 2, 2), (3, 5, 2), (3, 5, 7)):
        assert jit(load(tmp_path / "program.py", SOURCE.format(*numbers)))(ONES)[0] == np.prod(numbers)


def test_an_edited_comment_compiles_nothing(cache, tmp_path):
    jit(load(tmp_path / "first.py", SOURCE.format(2, 2, 2)))(ONES)
    entries = set(cache.iterdir())
    jit(load(tmp_path / "second.py", "# A comment\n" + SOURCE.format(2, 2, 2)))(ONES)
    assert set(cache.iterdir()) == entries


def test_the_loaded_code_runs_whatever_the_file_now_says(tmp_path):
    path = tmp_path / "edited.py"
    fn = load(path, "def f(a):\n    return a * 2.0\n")
    early = jit(fn)
    path.write_text("def f(a):\n    return a * 5.0\n")
    assert early(ONES)[0] == jit(fn)(ONES)[0] == 2


def test_namesakes_with_no_source_are_not_confused():
    for factor in (2.0, 5.0):
        namespace = {}
        exec(f"def f(a):\n    return a * {factor}", namespace)
        assert jit(namespace["f"])(ONES)[0] == factor
