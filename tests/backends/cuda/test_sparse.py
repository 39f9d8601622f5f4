"""Sparse products on the GPU."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches
from tests.trace.sparse.test_products import CLASSES, power_iteration, random_matrix


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_every_kernel_of_a_large_product_is_a_launch(cls):
    report = jitcore.jit(power_iteration, device="cuda").explain(random_matrix(cls, 5000, 5000, 40_000), 3)
    launches = [kernel.assembly for kernel in report.kernels if ".entry" in kernel.assembly]
    on_host = 2 if cls is CLASSES[1] else 0  # a scatter's versions for few entries, and for an index out of range
    assert len(launches) == len(report.kernels) - on_host
    assert any("atom.global.add" in ptx for ptx in launches) == (cls is CLASSES[1])


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("cls", CLASSES[:2])
def test_on_the_gpu(cls):
    a = random_matrix(cls, 5000, 5000, 40_000)
    assert_matches(power_iteration, a, 3, device="cuda")
    assert_matches(lambda a, x: (a @ x, x.T @ a), a, np.arange(15_000.0).reshape(-1, 3), device="cuda")
    a.indices[7] = 5000
    with pytest.raises(IndexError, match="out of range"):
        jitcore.jit(power_iteration, device="cuda")(a, 3)
