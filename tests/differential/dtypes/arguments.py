"""Makes the arguments of these programs. Their source imports it."""

import numpy as np

from tests.trace.dtypes.lines import records

LAYOUTS = ("dense", "dense", "reversed", "every other")


def _laid_out(make, count: int, layout: str) -> np.ndarray:
    return make(2 * count)[::2] if layout == "every other" else make(count)[:: -1 if layout == "reversed" else 1]


def dates(dtype: str, count: int, layout: str, seed: int) -> np.ndarray:
    """On both sides of zero, with ties and some NaTs."""

    def make(n: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        made = (rng.integers(-40, 40, n) * rng.choice([1, 7, 1013])).astype(dtype)
        made[rng.random(n) < rng.choice([0, 0.15])] = "NaT"
        return made

    return _laid_out(make, count, layout)


def table(fields: list[tuple], align: bool, count: int, layout: str) -> np.ndarray:
    return _laid_out(lambda n: records(np.dtype(fields, align=align), n), count, layout)
