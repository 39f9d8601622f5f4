"""Decides which figures have regressed.

A figure, such as `speed/kernels/softmax`, is jitcore's cost divided by NumPy's in the same run, so a
slow or busy machine largely cancels out. Its family is the name without the last part.
"""

import statistics
from collections import defaultdict

# How much worse than the baseline one figure, and the geometric mean of a family, may be.
LIMITS = {"speed": (1.7, 1.25), "compile": (1.7, 1.3), "overhead": (1.6, 1.4), "memory": (1.25, 1.1)}
SMALLEST_FAMILY = 4  # the mean of fewer figures is hardly steadier than one of them


def changes(ratios: dict[str, float], baseline: dict[str, float]) -> dict[str, float]:
    """The factor by which each figure that has a baseline got worse."""
    return {figure: ratio / baseline[figure] for figure, ratio in ratios.items() if figure in baseline}


def families(figures: dict[str, float]) -> dict[str, dict[str, float]]:
    grouped = defaultdict(dict)
    for figure, value in figures.items():
        grouped[figure.rpartition("/")[0]][figure] = value
    return dict(grouped)


def regressions(ratios: dict[str, float], baseline: dict[str, float]) -> dict[str, float]:
    """The figures and families that are beyond their limit, with the factor by which they got worse."""
    found = {}
    for family, members in families(changes(ratios, baseline)).items():
        single_limit, family_limit = LIMITS[family.partition("/")[0]]
        found |= {figure: change for figure, change in members.items() if change > single_limit}
        mean = statistics.geometric_mean(members.values())
        if len(members) >= SMALLEST_FAMILY and mean > family_limit:
            found[family] = mean
    return found


def suspects(ratios: dict[str, float], baseline: dict[str, float]) -> list[str]:
    """The figures to measure again before a regression is believed."""
    found = regressions(ratios, baseline)
    return [figure for figure in ratios if figure in found or figure.rpartition("/")[0] in found]
