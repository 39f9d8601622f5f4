"""`device` is the GPU where there is one, and otherwise a simulation of its driver."""

import gc

import pytest

from jitcore.driver.disk_cache import DiskCache
from jitcore.passes.gpu.persistence import persist_loops
from jitcore.passes.gpu.placement import choose_device
from jitcore.runtime.cuda import driver
from tests.backends.cuda.simulator import Simulator


def missing_gpu() -> str:
    try:
        driver.gpu()
    except driver.DeviceError as error:
        return str(error)
    return ""


@pytest.fixture
def gpu() -> None:
    if reason := missing_gpu():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def one_simulator():
    """The native routines are linked to a driver for good, so all tests share one."""
    return Simulator()


@pytest.fixture
def simulator(one_simulator, monkeypatch):
    one_simulator.install(monkeypatch)
    monkeypatch.setattr(DiskCache, "get", lambda self, key: None)  # it needs to see each kernel being emitted
    one_simulator.log.clear()
    yield one_simulator
    faults, one_simulator.faults = one_simulator.faults, []
    assert not faults
    if one_simulator.in_use():
        gc.collect()
    assert not one_simulator.in_use(), "device memory has leaked"


@pytest.fixture
def device(request) -> None:
    if missing_gpu():
        request.getfixturevalue("simulator")


@pytest.fixture
def short_rounds(simulator, monkeypatch):
    """Loops over a few elements then go to the simulated device, for a few iterations at a time."""
    monkeypatch.setattr(choose_device, "_TINY", 0)
    monkeypatch.setattr(persist_loops, "ROUND", 12)
    monkeypatch.setattr(persist_loops, "_FEW", 3)
    return simulator
