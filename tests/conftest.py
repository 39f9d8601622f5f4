"""Settings for every test: a cache of the run's own, no silent fallback, and repeatable generated inputs."""

import gc
import os
import tempfile

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config: pytest.Config) -> None:
    """This runs before collection, since a module may jit a function as it is imported."""
    config.addinivalue_line("filterwarnings", "error::jitcore.FallbackWarning")
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    for name in ("JITCORE_DISABLE", "JITCORE_DUMP"):
        environment.delenv(name, raising=False)
    environment.setenv("JITCORE_SELF_TEST", "0")  # or each new cache would start it again. It has tests of its own.
    if "PYTEST_XDIST_WORKER" not in os.environ:  # workers inherit the directory
        cache = tempfile.TemporaryDirectory(prefix="jitcore-tests-")
        config.add_cleanup(cache.cleanup)
        environment.setenv("JITCORE_CACHE_DIR", cache.name)


def pytest_collection_finish() -> None:
    """Spare every full collection the libraries that the tests have imported."""
    gc.freeze()
