"""Device memory that other libraries see too: their streams, graphs, version counters and DLPack."""

import ctypes
import types

import numpy as np
import pytest

import jitcore
from jitcore.runtime.cuda import libraries, native
from jitcore.runtime.cuda.device_views import address_of
from jitcore.runtime.cuda.structs import LOANS, QUARANTINED_BLOCKS
from tests.backends.cuda.simulator import CAPTURING_STREAM

SLEEP = 300_000_000  # cycles for which a stream is kept busy


def scale(x):
    x *= 10


class Producer:
    """Another library's array, which knows only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_capsules_have_versions_and_say_what_is_read_only(device):
    x = jitcore.to_device(np.arange(3.0))
    rows = jitcore.jit(lambda x: np.broadcast_to(x[:2], (1, 2)), strict=True)(x)
    assert '"dltensor"' in repr(x.__dlpack__()) and '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0)))
    with pytest.raises(BufferError):
        rows.__dlpack__()
    compiled = jitcore.jit(scale, strict=True)
    compiled(Producer(x))
    compiled(OldProducer(x))
    with pytest.raises(ValueError, match="read-only"):
        compiled(Producer(rows))
    assert np.asarray(jitcore.jit(lambda x: x + 1, strict=True)(Producer(rows))).tolist() == [[1, 101]]


def test_an_array_with_no_address_is_refused(device):
    class Hollow:
        __cuda_array_interface__ = types.MappingProxyType({"shape": (4,), "typestr": "<f8", "data": (0, False)})

    with pytest.raises(TypeError, match="Hollow has elements but no address"):
        jitcore.jit(scale)(Hollow())


def start_afresh(simulator):
    """Empties the quarantine, and gives a function that returns 24 bytes of new memory."""
    compiled, x = jitcore.jit(lambda x: x + 1, strict=True), jitcore.to_device(np.arange(3.0))
    while any(native.state(simulator.gpu).quarantine):
        compiled(x).__dlpack__()
    LOANS.exist, LOANS.awaited = False, LOANS.returned
    simulator.log.clear()
    return lambda: compiled(x)


def test_memory_that_was_never_lent_is_reused_at_once(simulator):
    increment = start_afresh(simulator)
    assert len({address_of(increment()._array) for _ in range(3)}) == 1
    assert simulator.log == ["launch"] * 3


def test_memory_that_was_lent_is_reused_only_after_all_streams(simulator):
    increment = start_afresh(simulator)
    batch = QUARANTINED_BLOCKS + 1
    addresses = [increment().__cuda_array_interface__["data"][0] for _ in range(2 * batch)]
    assert len(set(addresses[:batch])) == batch and addresses[batch] in addresses[:batch]
    assert simulator.log == ["launch"] * batch + ["wait for all streams"] + ["launch"] * batch


def test_the_quarantine_holds_only_so_many_bytes(simulator, monkeypatch):
    increment = start_afresh(simulator)
    monkeypatch.setattr(native.state(simulator.gpu), "quarantine_limit", 2 * 3 * 8)
    for _ in range(4):
        increment().__dlpack__()
    assert simulator.log == ["launch"] * 3 + ["wait for all streams", "launch"]


def test_the_quarantine_is_emptied_before_memory_runs_out(simulator, monkeypatch):
    start_afresh(simulator)
    large = np.ones(1 << 18)
    jitcore.to_device(large).__dlpack__()
    monkeypatch.setattr("tests.backends.cuda.simulator.CAPACITY", sum(map(len, simulator.device.values())))
    assert np.array_equal(jitcore.to_device(large), large)
    assert simulator.log == ["upload", "wait for all streams", "upload", "download"]


def test_a_stream_that_is_being_captured_is_refused_before_any_work(simulator):
    class Captured:
        array = jitcore.to_device(np.arange(3.0))
        __cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": CAPTURING_STREAM}

    with pytest.raises(RuntimeError, match="cannot be captured into a CUDA graph"):
        jitcore.jit(scale)(Captured())
    del Captured.array
    assert "launch" not in simulator.log


def test_a_cublas_that_is_newer_than_the_driver_is_named(one_simulator, monkeypatch):
    def get_property(kind, out):
        out._obj.value = 13
        return 0

    monkeypatch.setattr(libraries, "gpu", lambda: one_simulator.gpu)
    monkeypatch.setattr(libraries, "path_of", lambda name: "libcublas.so.13")
    monkeypatch.setattr(ctypes, "CDLL", lambda path: types.SimpleNamespace(cublasGetProperty=get_property))
    with pytest.raises(RuntimeError, match=r"supports only CUDA 12: .* nvidia-cublas-cu12"):
        libraries.load_cublas.__wrapped__()


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("size", [1000, 1 << 22])
def test_a_result_outlives_its_readers_on_other_streams(torch, size):
    compiled, x, side = (
        jitcore.jit(lambda x, k: x + k, strict=True),
        torch.zeros(size, device="cuda"),
        torch.cuda.Stream(),
    )
    copy = torch.empty_like(x)
    for _ in range(2):  # kernels are loaded the first time, which waits for everything
        result = compiled(x, 1.0)
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLEEP)
            copy.copy_(result)
        del result
        for _ in range(QUARANTINED_BLOCKS):
            compiled(x, 2.0)
        others = [compiled(x, 2.0) for _ in range(2 * QUARANTINED_BLOCKS)]
        torch.cuda.synchronize()
        assert (copy.max().item(), others[-1].min().item()) == (1, 2)
        del others


def test_a_capture_is_refused_and_goes_on(torch):
    compiled, x, graph = (
        jitcore.jit(lambda x: x + 1, strict=True),
        torch.zeros(1 << 20, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    dropped = [compiled(x), compiled(x[:8]), jitcore.to_device(np.ones(4))]
    with torch.cuda.graph(graph):
        x += 1
        with pytest.raises(RuntimeError, match="cannot be captured into a CUDA graph"):
            compiled(x)
        dropped.clear()
        x += 1
    graph.replay()
    assert compiled(x)[0].item() == 3


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_autograd_notices_writes_and_only_those(torch):
    def compiled(x, y):
        x *= 10
        return y[1:]

    def interpreted(x, y):
        exec("x *= 10")

    def in_an_attribute(x, y):
        jitcore.jit(lambda state: scale(state.x), strict=True)(types.SimpleNamespace(x=x))

    def through_a_result(x, y):
        jitcore.jit(compiled)(y + 1, x).zero_()

    w = torch.ones(3, device="cuda", requires_grad=True)
    for write in (jitcore.jit(compiled, strict=True), jitcore.jit(interpreted), in_an_attribute, through_a_result):
        x, y = torch.ones(3, device="cuda"), torch.ones(3, device="cuda")
        stale, fresh = (w * x).sum(), (w * y).sum()
        write(x, y)
        fresh.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()


def test_a_wrapper_subclass_never_reaches_a_kernel(torch):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args, **keywords):
            raise AssertionError("nothing may be asked of it")

    with pytest.raises(TypeError, match="a Wrapper decides for itself"):
        jitcore.jit(scale)(torch.Tensor._make_wrapper_subclass(Wrapper, (2,), device="cuda"))


def test_a_jax_result_never_changes(gpu):
    jax, mutable = pytest.importorskip("jax"), jitcore.to_device(np.ones(8, np.float32))
    result = jitcore.jit(lambda x, y: y[:4], strict=True)(jax.numpy.ones(1), mutable)
    jitcore.jit(scale, strict=True)(mutable)
    assert isinstance(result, jax.Array) and result.tolist() == [1] * 4
