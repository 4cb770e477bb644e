from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs
from gridrl_agents import (
    TD0,
    Experience,
    OffPolicyMonteCarlo,
    QLearning,
    Sarsa,
    collect,
    fit,
    load,
    solve,
    train,
)

CLIFF = gridrl_envs.make("CliffWalk-v0")
GRID = gridrl_envs.make("ForbiddenGrid-v0")


def test_updates_worked_by_hand():
    # Q(0,1) = 0.5 * 4; then 1 -> 0 is only truncated and bootstraps, and 2 -> 0 terminates and does not.
    rows = Experience([0, 1, 2], [1, 0, 0], [4, 1, 1], [1, 0, 0], [0, 0, 1], [0, 1, 0])
    run = fit(QLearning(alpha=0.5, gamma=0.5), rows, CLIFF)
    assert (run.q[0, 1], run.q[1, 0], run.q[2, 0]) == (2, 1, 0.5)
    assert np.count_nonzero(run.q) == 3
    assert run.returns.tolist() == rows.returns.tolist() == [5, 1]


def test_collecting_keeps_what_it_has_at_the_limit(monkeypatch):
    monkeypatch.setattr("gridrl_agents.evaluation.experience.collecting.MAX_ROWS", 50)
    with pytest.warns(UserWarning, match="limit of 50"):
        assert collect("uniform", CLIFF, episodes=50) == collect("uniform", CLIFF, steps=50)


def test_fitting_what_a_run_met_gives_its_table():
    steps = []
    run = train(QLearning(alpha=0.5), CLIFF, episodes=30, on_step=lambda now: steps.append(now.last_step))
    again = fit(QLearning(alpha=0.5), Experience(*zip(*steps, strict=True)), CLIFF)
    assert np.array_equal(again.q, run.q) and np.array_equal(again.returns, run.returns)


@pytest.mark.parametrize("shuffle", [False, True])
def test_replaying_a_random_walk_finds_the_optimal_values(shuffle):
    rows = collect("uniform", GRID, steps=6000, seed=1)
    run = fit(QLearning(alpha=1.0), rows, GRID, passes=30, shuffle=shuffle)
    assert run.steps == 180_000 and run.episodes == 30 * rows.episodes
    assert run.v[0] == pytest.approx(solve(GRID).v[0])
    last = run.returns[-rows.episodes :]
    assert sorted(last) == sorted(rows.returns) and np.array_equal(last, rows.returns) != shuffle


def test_passes_resume_and_debug_agree(tmp_path):
    rows, agent = collect("uniform", CLIFF, episodes=20), QLearning()
    twice = fit(agent, rows, CLIFF, passes=2)
    assert np.array_equal(twice.q, fit(agent, rows + rows, CLIFF, debug=True).q)
    assert np.array_equal(twice.q, fit(agent, rows, CLIFF, resume=fit(agent, rows, CLIFF)).q)
    twice.save(tmp_path / "run.npz")
    assert np.array_equal(load(tmp_path / "run.npz").q, twice.q)


def test_collect_records_what_the_env_did():
    rows = collect(solve(CLIFF), CLIFF, episodes=2)
    assert rows.returns.tolist() == [-12, -12]
    assert rows.s[:3].tolist() == [36, 24, 25] and rows.a[:2].tolist() == [0, 1]
    assert np.flatnonzero(rows.terminated).tolist() == [12, 25] and not rows.truncated.any()
    assert collect("uniform", CLIFF, steps=99, seed=3) == collect("uniform", CLIFF, steps=99, seed=3)
    assert collect("uniform", CLIFF, steps=99, seed=3) != collect("uniform", CLIFF, steps=99, seed=4)


def test_an_endless_episode_is_cut_off():
    rows = collect(lambda _: 3, gym.make("CliffWalking-v1"), episodes=1)
    assert len(rows) == 1000 and rows.truncated[-1]


def test_episodes_in_the_envs_own_spaces():
    env = gym.make("Blackjack-v1")
    hands = (np.array([12, 20, 20]), np.array([5, 5, 5]), np.array([0, 0, 0]))
    episode = {"observations": hands, "actions": [1, 0], "rewards": [0, 1]}
    episode |= {"terminations": [False, True], "truncations": [False, False]}
    rows = Experience.from_episodes([episode, SimpleNamespace(**episode)], env)
    assert rows.s.tolist() == [12 * 22 + 10, 20 * 22 + 10] * 2
    assert rows.returns.tolist() == [1, 1]
    with pytest.raises(ValueError, match="episode 1: 1 actions need 2 observations"):
        Experience.from_episodes([episode | {"actions": [0]}], env)


def test_masks_are_honoured():
    taxi = gridrl_envs.make("Taxi")
    rows = collect("uniform", taxi, steps=300)
    assert gridrl_envs.model_of(taxi).mask[rows.s, rows.a].all()
    with pytest.raises(ValueError, match="illegal"):
        fit(QLearning(), Experience([1], [5], [-10], [1], [0]), taxi)
    with pytest.raises(ValueError, match="masks=False"):
        fit(QLearning(), rows, gym.wrappers.TransformReward(taxi, abs))


@pytest.mark.parametrize(
    ("agent", "row", "message"),
    [
        (QLearning(), (48, 0, 0, 0, 0), "transition 1 .*states are 0 to 47"),
        (QLearning(), (0, 0, 0, 48, 0), "states are 0 to 47"),
        (QLearning(), (0, 4, 0, 0, 0), "actions are 0 to 3"),
        (QLearning(), (-1, 0, 0, 0, 0), "s must be a whole number"),
        (QLearning(), (0, 0.5, 0, 0, 0), "a must be a whole number"),
        (QLearning(), (0, 0, np.nan, 0, 0), "reward must be a finite"),
        (QLearning(), (0, 0, 0, 0, 2), "terminated must be True or False"),
        (Sarsa(), (0, 0, 0, 0, 0), "on-policy: its targets follow the actions that come next"),
        (OffPolicyMonteCarlo(), (0, 0, 0, 0, 0), "behaviour"),
        (TD0(policy=np.ones(48, int)), (0, 0, 0, 0, 0), "never takes"),
    ],
)
def test_bad_rows_and_agents_are_refused(agent, row, message):
    with pytest.raises(ValueError, match=message):
        fit(agent, Experience(*([cell] for cell in row)), CLIFF)


def test_bad_arguments():
    with pytest.raises(ValueError, match="a has 2 entries, but s has 1"):
        Experience([0], [0, 1], [0], [0], [0])
    with pytest.raises(ValueError, match="no transitions"):
        fit(QLearning(), collect("uniform", CLIFF, steps=0), CLIFF)
    with pytest.raises(ValueError, match="at most 20,000,000"):
        collect("uniform", CLIFF, steps=10**9)
    with pytest.raises(ValueError, match="passes"):
        fit(QLearning(), collect("uniform", CLIFF, steps=5), CLIFF, passes=10**12)
