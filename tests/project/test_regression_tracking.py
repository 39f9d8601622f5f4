"""The rule by which `python -m bench.track` tells a regression from noise."""

import pytest

from bench.harness.regression import regressions, suspects

BASELINE = {f"speed/kernels/{name}": 0.2 for name in "abcdef"}


def worse_by(*factors):
    return {figure: ratio * factor for (figure, ratio), factor in zip(BASELINE.items(), factors, strict=True)}


def test_scattered_noise_passes():
    assert regressions(worse_by(1.5, 0.8, 1.1, 0.7, 1.3, 1.0), BASELINE) == {}


def test_one_much_slower_figure_fails():
    ratios = worse_by(1, 1, 2, 1, 1, 1)
    assert regressions(ratios, BASELINE) == {"speed/kernels/c": pytest.approx(2)}
    assert suspects(ratios, BASELINE) == ["speed/kernels/c"]


def test_a_slightly_slower_family_fails():
    ratios = worse_by(*[1.4] * 6)
    assert regressions(ratios, BASELINE) == {"speed/kernels": pytest.approx(1.4)}
    assert suspects(ratios, BASELINE) == list(BASELINE)


def test_a_figure_without_a_baseline_passes():
    assert regressions({"speed/kernels/new": 50.0}, BASELINE) == {}
