"""The peak memory of each kernel, beside NumPy's."""

import pytest

from bench.harness.suites import SUITES
from bench.memory import PEAK_RESET, peak_bytes

NOISE = 4 * 2**20  # bytes of stacks, code and allocator state that any call may touch


@pytest.mark.skipif(not PEAK_RESET.exists(), reason="needs Linux's resettable peak of resident memory")
@pytest.mark.parametrize("identifier", SUITES["kernels"])
def test_peak_memory(identifier, benchmark, record):
    benchmark.group = "peak memory (the bytes are in extra_info)"
    compiled = benchmark.pedantic(peak_bytes, (identifier, "jitcore"))
    plain = peak_bytes(identifier, "numpy")
    record(f"memory/{identifier}", jitcore=compiled + NOISE, numpy=plain + NOISE)
    assert compiled <= plain + NOISE
