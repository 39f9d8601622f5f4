"""Dates and records on the GPU."""

import re

import numpy as np
import pytest

import jitcore
from jitcore.backends.cuda import ptx_fixups
from tests.support.compare import assert_matches, assert_same_value
from tests.trace.dtypes.lines import ALIGNED, PACKED, records
from tests.trace.dtypes.test_programs import advance, into_month, selected, times


@pytest.mark.parametrize(("padding", "field"), [("u1", "f2"), ("u1", "f4"), ("u2", "f8"), ("u4", "f8")])
def test_the_driver_gets_no_narrow_store_of_a_float(padding, field):
    def scale(p):
        p["x"] *= 3

    def stored_floats(ptx):
        floats = re.findall(r"mul\S*\.f\d+\s+(%\w+)|cvt\S*\.f16\.f32\s+(%\w+)", ptx)
        return {name for pair in floats for name in pair} & set(re.findall(r"\bst\.\S+\s+\[[^]]+\], (%\w+)", ptx))

    report = jitcore.jit(scale, device="cuda", strict=True).explain(np.zeros(400, [("k", padding), ("x", field)]))
    (kernel,) = report.kernels
    assert stored_floats(kernel.assembly)
    assert not stored_floats(ptx_fixups.mend(kernel.assembly))


@pytest.mark.usefixtures("device")
def test_those_that_are_made_from_gpu_arrays_come_to_the_host():
    def stamp(x):
        out = np.zeros(len(x), PACKED)
        out["when"] = x.astype("M8[m]")
        return x.astype("m8[s]") * 2, out, out["when"][1:], out[2]

    got = jitcore.jit(stamp)(jitcore.to_device(np.arange(40)))
    for pair in zip(got, stamp(np.arange(40)), strict=True):
        assert_same_value(*pair)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("case", ["dates", "packed", "aligned", "new"])
def test_on_the_gpu(case):
    function, *args = {
        "dates": (into_month, times(40)),
        "packed": (advance, records(PACKED, 40), 0.5),
        "aligned": (advance, records(ALIGNED, 40), 0.5),
        "new": (selected, records(PACKED, 40)),
    }[case]
    report = assert_matches(function, *args, exact=True, device="cuda").explain(*args)
    on_device = [kernel for kernel in report.kernels if ".entry" in kernel.assembly]
    assert len(on_device) == len(report.kernels) - (case == "new") > 0  # a short mask is scanned on the host
