"""Intervals and paired tests over items that come in clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

SIGN_FLIPS = 99_999
TOLERANCE = 1e-9  # credits are fractions, so sums that should be equal can differ by rounding


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Difference(Estimate):
    p_value: float


def _cluster_sums(values: NDArray[np.float64], clusters: ArrayLike) -> NDArray[np.float64]:
    return np.bincount(np.unique(clusters, return_inverse=True)[1], weights=values).astype(np.float64)


def _spread(values: NDArray[np.float64], clusters: ArrayLike) -> tuple[float, int]:
    """The cluster-robust variance of the sum of `values`, and the number of clusters."""
    residuals = _cluster_sums(values - values.mean(), clusters)
    count = len(residuals)
    return float(residuals @ residuals) * count / max(count - 1, 1), count


def accuracy(credits: ArrayLike, clusters: ArrayLike) -> Estimate:
    """The mean, with Wilson's 95% interval at the sample size that the clusters are worth."""
    values = np.asarray(credits, dtype=np.float64)
    mean = float(values.mean())
    spread, count = _spread(values, clusters)
    if count == 1:
        return Estimate(mean, (0.0, 1.0))
    size = mean * (1 - mean) * len(values) ** 2 / spread if spread > TOLERANCE else count
    t = float(stats.t.ppf(0.975, count - 1))
    centre = (mean + t * t / (2 * size)) / (1 + t * t / size)
    half = t * (mean * (1 - mean) / size + t * t / (4 * size * size)) ** 0.5 / (1 + t * t / size)
    return Estimate(mean, (max(min(centre - half, mean), 0.0), min(max(centre + half, mean), 1.0)))


def paired(differences: ArrayLike, clusters: ArrayLike) -> Difference:
    """The mean of one difference an item, with a 95% interval and a two-sided test against 0."""
    values = np.asarray(differences, dtype=np.float64).round(12)
    mean = float(values.mean())
    mean = mean if abs(mean) > TOLERANCE else 0.0
    spread, count = _spread(values, clusters)
    if count == 1:
        return Difference(mean, (-1.0, 1.0), 1.0)
    # One imagined flip each way, of the size of the real ones, keeps coverage when few items differ (Bonett and
    # Price's interval does the like). When next to none do, the flips that were not seen could be whole clusters.
    flip = float(np.square(values[values != 0]).mean()) if values.any() else 1.0
    spread = max(spread + 2 * flip, 2 * flip * (len(values) / count) ** 2)
    half = float(stats.t.ppf(0.975, count - 1)) * spread**0.5 / len(values)
    is_binary = count == len(values) and bool(np.isin(values, (-1, 0, 1)).all())
    p_value = _mcnemar(values) if is_binary else _sign_flip(_cluster_sums(values, clusters))
    return Difference(mean, (max(mean - half, -1.0), min(mean + half, 1.0)), p_value)


def _mcnemar(values: NDArray[np.float64]) -> float:
    discordant = int(np.count_nonzero(values))
    return float(stats.binomtest(int((values > 0).sum()), discordant).pvalue) if discordant else 1.0


def _sign_flip(sums: NDArray[np.float64]) -> float:
    """Equal magnitudes are flipped together by a binomial draw: quick, and blind to the order of the items."""
    rng = np.random.default_rng(0)
    totals = np.zeros(SIGN_FLIPS)
    for magnitude, count in zip(*np.unique(np.abs(sums).round(12), return_counts=True), strict=True):
        if magnitude > TOLERANCE:
            totals += magnitude * (2 * rng.binomial(count, 0.5, SIGN_FLIPS) - count)
    as_extreme = int((np.abs(totals) >= abs(sums.sum()) - 1e-6).sum())
    return (1 + as_extreme) / (1 + SIGN_FLIPS)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(p_values), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return list(map(float, adjusted))
