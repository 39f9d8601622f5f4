"""Archives from earlier releases keep loading. If one of these fails, the change needs a new format or an upgrade."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import jitcore
from jitcore.archive import allowed_names, file_format, json_values
from jitcore.ir.ops import KINDS
from tests.archive.fixtures.model import Model
from tests.support.compare import assert_same_call

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("version", range(1, file_format.FORMAT + 1))
def test_an_archive_of_each_format_loads(version):
    loaded, model = jitcore.load(FIXTURES / f"format{version}.jit"), Model()
    for rows in (2, 9):
        assert_same_call(loaded, model.run, lambda n=rows: (np.sin(np.arange(4.0 * n)).reshape(n, 4), {"steps": n}))
    with pytest.raises(ValueError, match="original code"):
        loaded(np.ones((2, 5)), {"steps": 1})


@pytest.mark.parametrize("line", (FIXTURES / "vocabulary.txt").read_text().splitlines(), ids=lambda x: x.split(":")[0])
def test_what_archives_have_named_still_exists(line):
    kind, _, words = line.partition(": ")
    if kind == "ops":
        assert set(words.split()) <= KINDS.keys()
    elif kind == "functions":
        assert all(allowed_names.resolve(f"jitcore.{word}") for word in words.split())
    else:
        fields = dataclasses.fields(json_values.RECORDS[kind])
        required = {field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING}
        assert required <= set(words.split()) <= {field.name for field in fields}
