"""Statistics for few runs, after Agarwal et al. (2021). A stratum is the runs of one env."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

RESAMPLES = 2000
CONFIDENCE = 0.95

Strata = Sequence[np.ndarray]
"""Arrays with runs along their last axis."""
Band = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Values, with their lower and their upper bounds."""


class Estimate(NamedTuple):
    """The bounds are NaN where a stratum has a single run."""

    value: float
    low: float
    high: float


def first_reached(steps: Sequence[float], values: Sequence[float], threshold: float) -> float:
    """The first step with a value of `threshold` or more, or infinity for a censored run."""
    return next((s for s, value in zip(steps, values, strict=True) if value >= threshold), np.inf)


def area(steps: Sequence[float], values: Sequence[float], budget: float) -> float:
    """The mean height of the curve from 0 to `budget`, with straight lines between its points.

    Before its first point, as while an abstraction is learned, the policy is the untrained one.
    """
    knots = np.array([0, *(step for step in steps if step < budget), budget], float)
    heights = np.interp(knots, steps, values)
    return float(np.diff(knots) @ (heights[1:] + heights[:-1]) / 2 / budget)


def restricted_mean(reached: np.ndarray, budget: float) -> np.ndarray:
    """E[min(T, budget)]. With all censoring at the budget, this is Kaplan and Meier's area."""
    return np.minimum(reached, budget).mean(-1)


def speed_up(baseline: np.ndarray, arm: np.ndarray, budget: float) -> tuple[str, float]:
    """The ratio of the restricted means, and how the uncensored ratio stands to it.

    That is "=", "≥" if only the baseline has censored runs, "≤" if only the arm has, and "?" if
    both have, or if the arm is there before it trains.
    """
    theirs, ours = (float(restricted_mean(reached, budget)) for reached in (baseline, arm))
    if not ours:
        return "?", np.nan
    censored = (bool((baseline > budget).any()), bool((arm > budget).any()))
    relation = {(False, False): "=", (True, False): "≥", (False, True): "≤"}.get(censored, "?")
    return relation, theirs / ours


def interquartile_mean(strata: Strata) -> np.ndarray:
    ordered = np.sort(np.concatenate(strata, -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def improvement(strata: Strata) -> np.ndarray:
    """The chance that a run of the first half of `strata` beats one of the second on a random env.

    A tie counts as half.
    """
    half = len(strata) // 2
    return np.mean([*map(_chance_above, strata[:half], strata[half:])], 0)


def _chance_above(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U, as a share. A tie is a win in just one of the two orders."""
    count, others = ours.shape[-1], theirs.shape[-1]
    first = np.argsort(np.concatenate([ours, theirs], -1), kind="stable") < count
    last = np.argsort(np.concatenate([theirs, ours], -1), kind="stable") >= others
    ranks = (first / 2 + last / 2) @ np.arange(count + others)
    return (ranks - count * (count - 1) / 2) / (count * others)


def profile(strata: Strata, levels: np.ndarray) -> Band:
    """A performance profile: the share of runs above each level, with each env weighed alike."""
    rng, sizes = np.random.default_rng(0), [len(each) for each in strata]
    above = [each[:, None] > levels for each in strata]
    value = np.mean([each.mean(0) for each in above], 0)
    if min(sizes) < 2:
        return value, value * np.nan, value * np.nan
    shares = sum(
        rng.multinomial(size, np.full(size, 1 / size), RESAMPLES) / size @ each
        for each, size in zip(above, sizes, strict=True)
    )
    low, high = np.quantile(shares / len(strata), _tails(sizes), axis=0)
    return value, low, high


def interval(
    statistic: Callable[[Strata], np.ndarray], strata: Strata, rng: np.random.Generator
) -> Band:
    """The statistic and its bounds, from resampling the runs within each stratum."""
    value, sizes = statistic(strata), [each.shape[-1] for each in strata]
    if min(sizes) < 2:
        return value, value * np.nan, value * np.nan
    resampled = [
        each[..., rng.integers(0, size, (RESAMPLES, size))]
        for each, size in zip(strata, sizes, strict=True)
    ]
    low, high = np.quantile(statistic(resampled), _tails(sizes), axis=-1)
    return value, low, high


def _tails(sizes: Sequence[int]) -> tuple[float, float]:
    """Plain percentiles are too narrow for few runs, so these are those of Student's t.

    That is the expanded percentile interval (Hesterberg, 2014).
    """
    freedom = sum(sizes) - len(sizes)
    tail = ndtr(np.sqrt(sum(sizes) / freedom) * stdtrit(freedom, (1 - CONFIDENCE) / 2))
    return tail, 1 - tail


def estimate(statistic: Callable[[Strata], np.ndarray], strata: Strata) -> Estimate:
    """`interval` for plain runs, from a fixed seed so that a report repeats."""
    return Estimate(*map(float, interval(statistic, strata, np.random.default_rng(0))))
