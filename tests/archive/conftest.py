import pytest

import jitcore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.jit"


@pytest.fixture
def reloaded(path):
    """Saves a function for the example arguments, and loads it again."""

    def save_and_load(function, *args, **keywords):
        jitcore.save(function, path, *args, **keywords)
        return jitcore.load(path)

    return save_and_load
