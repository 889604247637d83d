import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from scipy import stats as reference

from llmguide.studies import stats

SAMPLES = st.lists(st.integers(0, 12), min_size=1, max_size=15).map(lambda v: np.array(v, float))


@given(SAMPLES, SAMPLES)
def test_the_interquartile_mean_and_improvement_match_scipy(ours, theirs):
    pooled = reference.trim_mean(np.append(ours, theirs), 0.25)
    assert stats.interquartile_mean([ours, theirs]) == pytest.approx(pooled)
    chance = reference.mannwhitneyu(ours, theirs).statistic / len(ours) / len(theirs)
    assert stats.improvement([ours, theirs]) == pytest.approx(chance)
    assert stats.improvement([ours, ours, theirs, ours]) == pytest.approx((chance + 0.5) / 2)


@given(SAMPLES)
def test_the_restricted_mean_is_the_area_under_kaplan_meier(times):
    reached = np.where(times > 8, np.inf, times)
    data = reference.CensoredData.right_censored(np.minimum(times, 8), times > 8)
    survival = reference.ecdf(data).sf.evaluate(np.arange(8) + 0.5)
    assert stats.restricted_mean(reached, 8) == pytest.approx(survival.sum())


def test_area_and_first_crossing():
    steps, values = [0, 10, 30, 44], [0.0, 0.9, 0.5, 1.0]
    assert stats.area(steps, values, 44) == pytest.approx(integrate.trapezoid(values, steps) / 44)
    assert stats.area(steps, values, 20) == pytest.approx((4.5 + 8) / 20)
    assert [stats.first_reached(steps, values, level) for level in (0.9, 1, 2)] == [10, 44, np.inf]


@pytest.mark.parametrize(
    ("baseline", "arm", "expected"),
    [
        ([60, 100], [10, 30], ("=", 4)),
        ([60, np.inf], [10, 30], ("≥", 4)),
        ([10, 30], [60, np.inf], ("≤", 0.25)),
        ([np.inf], [60, np.inf], ("?", 1.25)),
    ],
)
def test_a_speed_up_is_a_bound_where_runs_are_censored(baseline, arm, expected):
    assert stats.speed_up(np.array(baseline), np.array(arm), 100) == expected


def test_intervals_match_scipys_bootstrap_for_many_runs():
    strata = [np.random.default_rng(seed).normal(seed * 5, 1, 200) for seed in range(2)]
    theirs = reference.bootstrap(
        strata,
        lambda *samples, axis: reference.trim_mean(np.concatenate(samples, axis), 0.25, axis),
        method="percentile",
        n_resamples=4000,
        rng=0,
    ).confidence_interval
    ours = stats.estimate(stats.interquartile_mean, strata)
    assert ours[1:] == pytest.approx(theirs, abs=0.08 * (theirs.high - theirs.low))


def censored_times(rng, size):
    return np.minimum(rng.exponential(1, size), 1.5)


@pytest.mark.parametrize(
    ("statistic", "draw", "truth"),
    [
        (stats.interquartile_mean, lambda rng: [rng.normal(size=10)], 0),
        (stats.interquartile_mean, lambda rng: [rng.normal(m, 1, 5) for m in (-1, 0, 1)], 0),
        (lambda s: stats.restricted_mean(s[0], 1.5), lambda r: [censored_times(r, 10)], 0.77687),
        (stats.improvement, lambda rng: [rng.normal(m, 1, 10) for m in (0.5, 0)], 0.63816),
    ],
)
def test_coverage_with_few_runs(statistic, draw, truth):
    rng = np.random.default_rng(0)
    intervals = [stats.interval(statistic, draw(rng), rng) for _ in range(400)]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.98


def test_one_run_has_no_interval():
    value, *bounds = stats.estimate(stats.interquartile_mean, [np.array([3.0])])
    assert (value, np.isnan(bounds).all()) == (3, True)


def test_a_profile_weighs_envs_alike_and_has_the_plain_bootstraps_band():
    rng, levels = np.random.default_rng(0), np.array([-1, 0.5, 1])
    assert stats.profile([np.array([1.0]), np.zeros(3)], levels)[0].tolist() == [1, 0.5, 0]
    strata = [rng.uniform(size=40), rng.uniform(size=60) ** 2]
    plain = stats.estimate(lambda s: sum((each > 0.5).mean(-1) for each in s) / 2, strata)
    assert [each[1] for each in stats.profile(strata, levels)] == pytest.approx(plain, abs=0.015)
