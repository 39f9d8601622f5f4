"""xarray's DataArray, compared with xarray."""

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_matches, assert_same_call

xarray = pytest.importorskip("xarray", reason="pip install xarray")

COORDINATES = {"x": ("x", [10, 20], {"units": "km"}), "y": list("abc")}
HEAT = xarray.DataArray(np.arange(6.0).reshape(2, 3), COORDINATES, ("x", "y"), "heat", {"units": "K", "height": 2})
WIND = xarray.DataArray(np.arange(6).reshape(2, 3), COORDINATES, ("x", "y"), "wind", {"units": "m/s", "height": 2})


def felt(heat, wind):
    return -heat * 2, np.exp(heat) - np.hypot(wind, 1), (wind > 2) & (heat < 5), heat + np.ones((2, 3)), heat.values


def test_element_wise_operations_keep_labels():
    compiled = assert_matches(felt, HEAT, WIND)
    assert_same_call(compiled, felt, lambda: (HEAT.rename("wind").assign_attrs(units="C"), WIND))


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_the_rest_is_left_to_xarray():
    def f(heat, wind):
        return heat * wind

    compiled = jitcore.jit(f)
    for wind in (WIND, WIND.assign_coords(x=[20, 30]), WIND.T, WIND[0], WIND.drop_vars("y")):
        assert_same_call(compiled, f, lambda wind=wind: (HEAT, wind))
    with xarray.set_options(keep_attrs=False):
        assert_same_call(compiled, f, lambda: (HEAT, WIND))
