"""The shape of the tree, as CONTRIBUTING.md describes it. `lint-imports` checks what imports what."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAX_FILES, MAX_LINES = 20, 600
NOT_MIRRORS = {"differential", "programs", "project", "robustness", "support", "fixtures"}  # folders of tests/


def packages(top):
    """`rglob` does not follow the links to `passes` and `backends`."""
    return sorted({path.parent for path in (ROOT / top).rglob("*.py")})


PACKAGES = [*packages("jitcore"), *packages("passes"), *packages("backends")]


def test_folders_are_small():
    assert [folder for folder in PACKAGES if len([x for x in folder.iterdir() if x.is_file()]) > MAX_FILES] == []


def test_files_are_short():
    files = [path for folder in PACKAGES for path in folder.glob("*.py")]
    assert [path for path in files if path.read_bytes().count(b"\n") > MAX_LINES] == []


def test_each_package_says_what_it_may_import():
    def description(folder):
        return ast.get_docstring(ast.parse((folder / "__init__.py").read_bytes())) or ""

    assert [folder for folder in PACKAGES[1:] if "import" not in description(folder)] == []


def test_the_tests_mirror_the_source():
    folders = [folder.relative_to(ROOT / "tests") for folder in packages("tests")]
    mirrors = [folder for folder in folders if NOT_MIRRORS.isdisjoint(folder.parts)]
    assert [x for x in mirrors if ROOT / "jitcore" / x not in PACKAGES and ROOT / x not in [ROOT, *PACKAGES]] == []
