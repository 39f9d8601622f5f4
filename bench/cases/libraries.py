"""Functions of nine published libraries, with arguments. They were chosen before any was tried with jitcore.

A library is imported only when one of its cases runs.
"""

import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class LibraryCase(NamedTuple):
    name: str
    make_args: Callable[[np.random.Generator], tuple]
    keywords: dict

    @property
    def fn(self) -> Callable:
        return pkgutil.resolve_name(self.name)

    def arguments(self, seed: int = 0) -> tuple:
        return tuple(self.make_args(np.random.default_rng(seed)))


FUNCTIONS = []


def case(name, make_args, **keywords):
    FUNCTIONS.append(LibraryCase(name, make_args, keywords))


# pvlib: solar energy. N is about a year at five minutes.
N = 100_000


def uniform(rng, lo, hi, n=N):
    return rng.uniform(lo, hi, n)


def zenith(rng):
    return uniform(rng, 0, 95)


def azimuth(rng):
    return uniform(rng, 0, 360)


def diode(rng, n=N):
    return (
        uniform(rng, 1, 9, n),
        uniform(rng, 1e-10, 1e-9, n),
        0.3,
        uniform(rng, 200, 900, n),
        uniform(rng, 1.4, 1.8, n),
    )


def series(*arrays):
    index = pd.date_range("2020-01-01", periods=len(arrays[0]), freq="5min")
    return [pd.Series(a, index) for a in arrays]


case(
    "pvlib.irradiance.perez",
    lambda rng: (
        30.0,
        180.0,
        uniform(rng, 10, 300),
        uniform(rng, 0, 900),
        uniform(rng, 1320, 1410),
        zenith(rng),
        azimuth(rng),
        uniform(rng, 1, 10),
    ),
)
case(
    "pvlib.irradiance.haydavies",
    lambda rng: (
        30.0,
        180.0,
        uniform(rng, 10, 300),
        uniform(rng, 0, 900),
        uniform(rng, 1320, 1410),
        zenith(rng),
        azimuth(rng),
    ),
)
case(
    "pvlib.irradiance.reindl",
    lambda rng: (
        30.0,
        180.0,
        uniform(rng, 10, 300),
        uniform(rng, 0, 900),
        uniform(rng, 10, 1000),
        uniform(rng, 1320, 1410),
        zenith(rng),
        azimuth(rng),
    ),
)
case("pvlib.irradiance.aoi", lambda rng: (30.0, 180.0, *series(zenith(rng), azimuth(rng))))
case(
    "pvlib.irradiance.get_total_irradiance",
    lambda rng: (
        30.0,
        180.0,
        zenith(rng),
        azimuth(rng),
        uniform(rng, 0, 900),
        uniform(rng, 10, 1000),
        uniform(rng, 10, 300),
    ),
)
case("pvlib.irradiance.disc", lambda rng: (uniform(rng, 0, 1000), zenith(rng), rng.integers(1, 366, N)))
case("pvlib.clearsky.ineichen", lambda rng: (zenith(rng), uniform(rng, 1, 10), uniform(rng, 2, 5)), altitude=500.0)
case(
    "pvlib.clearsky.simplified_solis", lambda rng: (uniform(rng, -5, 90), uniform(rng, 0.01, 0.4), uniform(rng, 0.3, 5))
)
case("pvlib.clearsky.bird", lambda rng: (uniform(rng, 0, 89), uniform(rng, 1, 10), 0.15, 0.1, uniform(rng, 0.3, 5)))
case("pvlib.iam.physical", lambda rng: (uniform(rng, 0, 100),))
case(
    "pvlib.pvsystem.calcparams_desoto",
    lambda rng: (uniform(rng, 1, 1100), uniform(rng, -5, 60), 0.004, 1.6, 8.0, 3e-10, 400.0, 0.3),
)
case("pvlib.pvsystem.singlediode", lambda rng: diode(rng, 2000))
case("pvlib.singlediode.bishop88", lambda rng: (uniform(rng, 0, 30), *diode(rng)), gradients=True)
case(
    "pvlib.spa.solar_position_numpy",
    lambda rng: (1.6e9 + 3600.0 * np.arange(8760), 40.0, -105.0, 1600.0, 840.0, 12.0, 67.0, 0.5667, 1),
)
case("pvlib.tracking.singleaxis", lambda rng: (zenith(rng), azimuth(rng)), max_angle=60, gcr=0.35)


# colour-science
def rgb(rng, n=256):
    return rng.uniform(0.02, 0.98, (n, n, 3))


def lab(rng):
    return rgb(rng) * [100, 160, 160] - [0, 80, 80]


def xyz(rng, n=256):
    return rgb(rng, n) @ np.array([[0.41, 0.21, 0.02], [0.36, 0.72, 0.12], [0.18, 0.07, 0.95]])


case("colour.XYZ_to_Lab", lambda rng: (xyz(rng),))
case("colour.Lab_to_XYZ", lambda rng: (lab(rng),))
case("colour.sRGB_to_XYZ", lambda rng: (rgb(rng),))
case("colour.XYZ_to_Oklab", lambda rng: (xyz(rng),))
case("colour.XYZ_to_xyY", lambda rng: (xyz(rng),))
case("colour.difference.delta_E_CIE2000", lambda rng: (lab(rng), lab(rng)))
case("colour.XYZ_to_CIECAM02", lambda rng: (xyz(rng, 128) * 100, np.array([95.05, 100.0, 108.88]), 318.31, 20.0))
case("colour.colorimetry.planck_law", lambda rng: (np.linspace(360e-9, 830e-9, 471), np.linspace(1000, 10000, 500)))
case("colour.temperature.xy_to_CCT_McCamy1992", lambda rng: (rng.uniform(0.28, 0.42, (N, 2)),))


# scikit-image
def image(rng, n=512):
    y, x = np.mgrid[:n, :n] / n
    return np.clip(0.5 + 0.3 * np.sin(9 * x) * np.cos(7 * y) + rng.normal(0, 0.05, (n, n)), 0, 1)


case("skimage.color.rgb2lab", lambda rng: (rgb(rng),))
case("skimage.color.rgb2hsv", lambda rng: (rgb(rng),))
case("skimage.color.rgb2gray", lambda rng: (rng.integers(0, 256, (1024, 1024, 3), dtype=np.uint8),))
case("skimage.exposure.equalize_hist", lambda rng: (image(rng),))
case("skimage.exposure.rescale_intensity", lambda rng: (image(rng, 1024),))
case("skimage.exposure.adjust_gamma", lambda rng: (image(rng), 0.7))
case("skimage.filters.threshold_sauvola", lambda rng: (image(rng),))
case("skimage.filters.sobel", lambda rng: (image(rng),))
case("skimage.metrics.structural_similarity", lambda rng: (image(rng), image(rng)), data_range=1.0)
case("skimage.segmentation.chan_vese", lambda rng: (image(rng, 128),), max_num_iter=30)
case("skimage.segmentation.morphological_chan_vese", lambda rng: (image(rng, 128), 10))
case("skimage.feature.corner_harris", lambda rng: (image(rng),))


# scikit-learn
def samples(rng, n=1000, d=30):
    return rng.normal(size=(n, d))


def probabilities(rng, n, k):
    return rng.dirichlet(np.ones(k), n)


case("sklearn.metrics.pairwise.euclidean_distances", lambda rng: (samples(rng), samples(rng)))
case("sklearn.metrics.pairwise.rbf_kernel", lambda rng: (samples(rng), samples(rng)))
case("sklearn.metrics.pairwise.cosine_similarity", lambda rng: (samples(rng), samples(rng)))
case("sklearn.metrics.log_loss", lambda rng: (rng.integers(0, 5, 50_000), probabilities(rng, 50_000, 5)))
case("sklearn.metrics.roc_auc_score", lambda rng: (rng.integers(0, 2, 50_000), rng.random(50_000)))
case("sklearn.preprocessing.scale", lambda rng: (samples(rng, 20_000),))
case(
    "sklearn.mixture._gaussian_mixture._estimate_log_gaussian_prob",
    lambda rng: (samples(rng, 20_000, 8), samples(rng, 5, 8), np.triu(rng.random((5, 8, 8))) + np.eye(8), "full"),
)
case(
    "sklearn.mixture._gaussian_mixture._estimate_gaussian_parameters",
    lambda rng: (samples(rng, 20_000, 8), probabilities(rng, 20_000, 5), 1e-6, "full"),
)
case(
    "sklearn.manifold._t_sne._kl_divergence",
    lambda rng: (rng.normal(size=1000), rng.dirichlet(np.ones(124_750)) / 2, 1, 500, 2),
)


# SciPy's Python parts
case("scipy.special.logsumexp", lambda rng: (samples(rng, 2000, 200),), axis=1)
case("scipy.special.softmax", lambda rng: (samples(rng, 2000, 200),), axis=1)
case("scipy.stats.zscore", lambda rng: (samples(rng, 2000, 200),))
case("scipy.stats.entropy", lambda rng: (probabilities(rng, 2000, 200),), axis=1)
case("scipy.stats.norm.pdf", lambda rng: (rng.normal(size=300_000), 0.5, 2.0))
case("scipy.stats.wasserstein_distance", lambda rng: (rng.normal(size=30_000), rng.normal(size=30_000)))
case("scipy.integrate.cumulative_trapezoid", lambda rng: (rng.normal(size=500_000), np.linspace(0, 1, 500_000)))
case(
    "scipy.signal.lombscargle",
    lambda rng: (np.sort(uniform(rng, 0, 100, 500)), rng.normal(size=500), np.linspace(0.1, 10, 500)),
)
case("scipy.signal.welch", lambda rng: (rng.normal(size=200_000),), nperseg=1024)
case("scipy.spatial.distance.jensenshannon", lambda rng: (rng.random(300_000), rng.random(300_000)))
case("scipy.optimize.rosen_der", lambda rng: (rng.normal(size=500_000),))


# filterpy: tracking
F4 = np.eye(4) + 0.1 * np.eye(4, k=2)


def kalman_filter():
    f = pkgutil.resolve_name("filterpy.kalman.KalmanFilter")(4, 2)
    f.F, f.H, f.Q = F4.copy(), np.eye(2, 4), 0.01 * np.eye(4)
    return f


def weights(rng, n=20_000):
    return rng.dirichlet(np.ones(n))


def covariance(rng, n):
    a = rng.normal(size=(n, n))
    return a @ a.T / n + np.eye(n)


case("filterpy.kalman.KalmanFilter.batch_filter", lambda rng: (kalman_filter(), rng.normal(size=(300, 2, 1))))
case(
    "filterpy.kalman.batch_filter",
    lambda rng: (
        np.zeros(4),
        np.eye(4),
        rng.normal(size=(300, 2)),
        *[np.tile(m, (300, 1, 1)) for m in (F4, 0.01 * np.eye(4), np.eye(2, 4), np.eye(2))],
    ),
)
case(
    "filterpy.kalman.rts_smoother",
    lambda rng: (
        rng.normal(size=(500, 4)),
        np.array([covariance(rng, 4) for _ in range(500)]),
        np.tile(F4, (500, 1, 1)),
        np.tile(0.01 * np.eye(4), (500, 1, 1)),
    ),
)
case(
    "filterpy.kalman:unscented_transform",
    lambda rng: (samples(rng, 401, 200), weights(rng, 401), weights(rng, 401), np.eye(200)),
)
case("filterpy.monte_carlo.systematic_resample", lambda rng: (weights(rng),))
case("filterpy.monte_carlo.residual_resample", lambda rng: (weights(rng),))
case("filterpy.stats.gaussian", lambda rng: (rng.normal(size=500_000), 0.5, 2.0))
case("filterpy.discrete_bayes.update", lambda rng: (rng.random(20_000), weights(rng)))


# ruptures: change points
def steps(rng, n, d=3):
    return rng.normal(size=(n, d)) + np.repeat(rng.normal(0, 3, (5, d)), n // 5, axis=0)


def fitted(name, signal, **k):
    return pkgutil.resolve_name(name)(**k).fit(signal)


case("ruptures.costs.CostL2.error", lambda rng: (fitted("ruptures.costs.CostL2", steps(rng, N)), 10, N - 10))
case("ruptures.costs.CostL1.error", lambda rng: (fitted("ruptures.costs.CostL1", steps(rng, N)), 10, N - 10))
case("ruptures.costs.CostNormal.error", lambda rng: (fitted("ruptures.costs.CostNormal", steps(rng, N)), 10, N - 10))
case(
    "ruptures.Window.fit_predict",
    lambda rng: (pkgutil.resolve_name("ruptures.Window")(width=40, model="l2"), steps(rng, 1000)),
    n_bkps=4,
)
case(
    "ruptures.BottomUp.fit_predict",
    lambda rng: (pkgutil.resolve_name("ruptures.BottomUp")(model="l2"), steps(rng, 500)),
    n_bkps=4,
)


# transforms3d: one rotation at a time, so these take microseconds by design
def quat(rng):
    q = rng.normal(size=4)
    return q / np.linalg.norm(q)


def rotation(rng):
    return pkgutil.resolve_name("transforms3d.quaternions.quat2mat")(quat(rng))


def affine(rng):
    m = np.eye(4)
    m[:3, :3], m[:3, 3] = rotation(rng), rng.normal(size=3)
    return m


case("transforms3d.euler.euler2mat", lambda rng: (0.1, 0.2, 0.3))
case("transforms3d.euler.mat2euler", lambda rng: (rotation(rng),))
case("transforms3d.quaternions.quat2mat", lambda rng: (quat(rng),))
case("transforms3d.quaternions.rotate_vector", lambda rng: (rng.normal(size=3), quat(rng)))
case("transforms3d.axangles.axangle2mat", lambda rng: (rng.normal(size=3), 0.7))
case("transforms3d.affines.decompose44", lambda rng: (affine(rng) @ np.triu(rng.uniform(0.5, 2, (4, 4))),))


# trimesh: geometry
def triangles(rng, n=30_000):
    return rng.normal(size=(n, 3, 3))


def sphere(rng):
    m = pkgutil.resolve_name("trimesh.creation.icosphere")(4)
    return np.array(m.vertices), np.array(m.faces)


case("trimesh.triangles.area", lambda rng: (triangles(rng),))
case("trimesh.triangles.normals", lambda rng: (triangles(rng),))
case("trimesh.triangles.angles", lambda rng: (triangles(rng),))
case("trimesh.triangles.mass_properties", lambda rng: (triangles(rng),))
case("trimesh.triangles.points_to_barycentric", lambda rng: (triangles(rng), samples(rng, 30_000, 3)))
case("trimesh.transformations.transform_points", lambda rng: (samples(rng, N, 3), affine(rng)))
case("trimesh.intersections.planes_lines", lambda rng: [samples(rng, 30_000, 3) for _ in range(4)])
case("trimesh.remesh.subdivide", sphere)
case("trimesh.grouping.unique_rows", lambda rng: (rng.integers(0, 40, (50_000, 3)),))
