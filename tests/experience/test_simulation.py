"""`evaluate` and `collect` on a Model, against the same calls through the env's own `reset` and `step`."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents.evaluation import simulation
from gridrl_agents.evaluation.experience import collecting
from gridrl_envs import Model

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


def masked_and_noisy():
    rng = np.random.default_rng(0)
    mask = rng.random((30, 4)) < 0.6
    mask[:, 2] = True
    chances, rewards = rng.dirichlet(np.ones(30), (30, 4)), rng.random((30, 4))
    model = Model.from_arrays(chances, rewards, [1 / 30] * 30, terminal=[7], mask=mask, noise=0.5)
    return gym.make("FiniteMDP-v0", model=model, max_episode_steps=20)


def changing():
    changes = [{"step": 700, "layout": ["S#.", "...", "..G"]}]
    return gym.make("GridWorld-v0", layout=["S..", "#..", "..G"], changes=changes, slip=0.2)


ENVS = {
    "slippery xy": lambda: gym.make("CliffWalkTextbook-v0", slip=0.2, observation="xy", max_episode_steps=40),
    "masked and noisy": masked_and_noisy,
    "changing": changing,
}


@pytest.fixture(autouse=True)
def nothing_played_yet(monkeypatch):
    monkeypatch.setattr(simulation, "_PLAYED", Counter())


@pytest.mark.parametrize("worth_compiling", [-1, 1500, 10**9])
@pytest.mark.parametrize("name", ENVS)
def test_gives_what_stepping_the_env_gives(monkeypatch, name, worth_compiling):
    monkeypatch.setattr(simulation, "WORTH_COMPILING", worth_compiling)
    env, stepped = ENVS[name](), gym.Wrapper(ENVS[name]())
    run = rl.train(rl.QLearning(), env, steps=800, debug=True)
    chances = np.random.default_rng(1).dirichlet(np.ones(4), len(run.q))
    for policy in ("uniform", run, chances, chances.argmax(axis=1)):
        for budget in ({"steps": 2100}, {"episodes": 3}):
            assert rl.collect(policy, env, seed=5, **budget) == rl.collect(policy, stepped, seed=5, **budget)
        ours, theirs = (rl.evaluate(policy, each, 20, seed=6, max_steps=30) for each in (env, stepped))
        np.testing.assert_equal(vars(ours), vars(theirs))
    assert simulation._PLAYED


def test_a_small_call_compiles_nothing_and_a_large_one_does_so_early(monkeypatch):
    asked, compiled = [], simulation.compiled

    def noted(*arguments):
        asked.append(sum(simulation._PLAYED.values()))
        return compiled(*arguments)

    monkeypatch.setattr(simulation, "compiled", noted)
    env = ENVS["slippery xy"]()
    played = rl.evaluate("uniform", env).lengths.sum()
    assert not asked
    assert len(rl.collect("uniform", env, steps=300_000)) == 300_000
    assert asked == [played + simulation.INTERPRETED_CHUNK]


def test_a_recorder_sees_every_step():
    env = gym.wrappers.RecordEpisodeStatistics(ENVS["slippery xy"]())
    assert list(rl.evaluate("uniform", env, 5).returns) == list(env.return_queue)
    assert list(rl.collect("uniform", env, episodes=5).returns) == list(env.return_queue)[5:]


def test_taxi_is_played_by_its_own_table_and_masks():
    env = gym.make(TAXI)
    steps, taxi = rl.collect("uniform", env, steps=500), env.unwrapped
    for s, a, reward, next_s, terminated, _ in zip(*steps.columns.values(), strict=True):
        assert taxi.action_mask(s)[a] and taxi.P[s][a] == [(1.0, next_s, reward, terminated)]
    assert steps.truncated[199] and not steps.truncated[:199].any()


def test_a_tabulated_env_still_refuses_an_illegal_action():
    table = {0: {1: [(1.0, 1, 1.0, False)]}, 1: {0: [(1.0, 0, 0.0, False)], 1: [(1.0, 1, 0.0, True)]}}
    env = gridrl_envs.tabulate(gym.Wrapper(gym.make("FiniteMDP-v0", model=Model.from_table(table, 0))))
    assert len(rl.collect("uniform", env, steps=50)) == 50
    with pytest.raises(ValueError, match="illegal"):
        rl.evaluate([0, 0], env)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_collect_warns_only_if_the_limit_cut_it_short(monkeypatch, wrap):
    monkeypatch.setattr(collecting, "MAX_ROWS", 100)
    env = wrap(ENVS["slippery xy"]())
    assert len(rl.collect("uniform", env, steps=100)) == 100
    with pytest.warns(UserWarning, match="stopped at the limit"):
        assert len(rl.collect("uniform", env, episodes=50)) == 100
