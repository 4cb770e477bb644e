"""Each interval against scipy's own, and its coverage by simulation."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gridrl_agents import TD0, policy_value, study
from gridrl_agents.studies import (
    iqm_interval,
    mean_interval,
    median_interval,
    paired_differences,
    share_interval,
    tolerance_interval,
)
from gridrl_agents.studies.statistics import Moments, moving_average

TRIALS = 4000


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def covered(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


def test_the_mean_and_paired_intervals_are_scipys(generator):
    first, second = generator.normal(size=(2, 12))
    mean = mean_interval(first, 0.9)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval(0.9))
    one, _ = paired_differences({("a", "b"): (first + 1, second), ("b", "a"): (second, first)})
    test = stats.ttest_rel(first + 1, second)
    assert (one.low, one.high) == pytest.approx(test.confidence_interval(0.975))
    assert one.p_value == pytest.approx(2 * test.pvalue)


@pytest.mark.parametrize(("runs", "confidence"), [(3, 0.95), (10, 0.95), (100, 0.8)])
def test_coverage_of_the_mean(generator, runs, confidence):
    interval = mean_interval(generator.normal(5, 2, (runs, TRIALS)), confidence)
    assert covered(interval, 5) == pytest.approx(confidence, abs=0.02)


def test_coverage_of_the_mean_of_real_skewed_returns():
    env = gym.make("CliffWalk-v0")
    returns = study(TD0(), env, runs=100 * 1000, episodes=1, keep="summary", score=False).one().measure()
    truth = env.unwrapped.model.start @ policy_value(env, "uniform", horizon=1000)
    assert covered(mean_interval(returns.reshape(100, 1000)), truth) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("runs", [46, 61, 300])
@pytest.mark.parametrize("law", [stats.norm, stats.lognorm(2), stats.cauchy])
def test_coverage_of_tolerance_intervals(generator, runs, law):
    interval = tolerance_interval(law.rvs(size=(runs, TRIALS), random_state=generator))
    assert 0.94 <= np.mean(law.cdf(interval.high) - law.cdf(interval.low) >= 0.9) <= 0.995


def test_a_tolerance_interval_says_how_many_runs_it_needs():
    assert tolerance_interval(np.arange(93), 0.95, 0.95)[:3] == (46, 0, 92)  # Wilks's number
    with pytest.raises(ValueError, match="need 93 runs, not 92"):
        tolerance_interval(np.arange(92), 0.95, 0.95)


@pytest.mark.parametrize("runs", [10, 40])
@pytest.mark.parametrize("law", [stats.norm, stats.cauchy, stats.t(1.5), stats.lognorm(1.5), stats.pareto(1)])
def test_coverage_of_the_median_and_the_interquartile_mean(generator, runs, law):
    sample = law.rvs(size=(runs, TRIALS), random_state=generator)
    assert 0.94 <= covered(median_interval(sample), law.median()) <= 0.99
    middle = law.ppf(np.linspace(0.25, 0.75, 2001)).mean()
    assert 0.935 <= covered(iqm_interval(sample[:, :1000]), middle) <= 0.99


def test_the_robust_intervals_are_scipys_and_bear_infinite_runs(generator):
    sample = generator.standard_cauchy(40)
    assert median_interval(sample)[1:3] == tuple(stats.quantile_test(sample).confidence_interval())
    sample[sample.argmin()], before = -np.inf, iqm_interval(sample)
    assert iqm_interval(sample)[:3] == pytest.approx(before[:3]) and before.estimate == stats.trim_mean(
        sample, 0.25
    )
    assert mean_interval(sample).estimate == -np.inf and np.isnan(median_interval([1, 2, 3]).low)


def test_a_moving_average_passes_over_nan_and_not_over_infinity():
    smoothed = moving_average([np.nan, 1, 3, -np.inf, 5, 7], 2)
    np.testing.assert_array_equal(smoothed, [np.nan, 1, 2, -np.inf, -np.inf, 6])


def test_coverage_of_shares():
    intervals = [share_interval(successes, 20) for successes in range(21)]
    for share in (0.01, 0.15, 0.5, 0.97):
        chances = stats.binom.pmf(range(21), 20, share)
        assert sum(p for p, i in zip(chances, intervals, strict=True) if i.low <= share <= i.high) >= 0.95


def test_equal_agents_are_seldom_told_apart_however_many_are_compared(generator):
    alarms = []
    for _ in range(600):
        samples = generator.normal(size=(5, 10)) + 10 * generator.normal(size=10)  # seeds matter most
        pairs = {(str(a), str(b)): (samples[a], samples[b]) for a, b in itertools.combinations(range(5), 2)}
        differences = paired_differences(pairs)
        assert all(each.significant == (each.p_value < 0.05) for each in differences)
        alarms.append(any(each.significant for each in differences))
    assert 0.02 <= np.mean(alarms) <= 0.065


def test_samples_without_spread_or_with_one_run():
    assert mean_interval([2, 2, 2])[:3] == (2, 2, 2)
    assert np.isnan(mean_interval([2]).low)
    same, apart = paired_differences({("a", "a"): ([1, 2], [1, 2]), ("a", "b"): ([1, 2], [0, 1])})
    assert (same.p_value, same.significant, apart.p_value, apart.significant) == (1, False, 0, True)
    with pytest.raises(ValueError, match=r"as in 0\.95"):
        mean_interval([1, 2], 95)
    with pytest.raises(ValueError, match="NaN"):
        mean_interval([1, np.nan])


@given(st.lists(st.lists(st.floats(-1e3, 1e3), max_size=6), min_size=1, max_size=5))
def test_moments_add_up_to_those_of_the_whole(batches):
    first, *rest = (Moments.of(np.reshape(batch, (-1, 1)) + 1e9) for batch in batches)
    whole = Moments.of(np.concatenate(batches)[:, None] + 1e9)
    np.testing.assert_allclose(sum(rest, first).packed, whole.packed, rtol=1e-6, atol=1e-2)


def test_rounding_is_no_difference():
    (difference,) = paired_differences({("a", "b"): ([0.1 + 0.2] * 5, [0.3] * 5)})
    assert not difference.significant and difference.p_value == 1
