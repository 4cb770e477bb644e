"""Features, starting tables and the later chapters' algorithms, from the command line."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl

X = np.c_[np.ones(48), np.arange(48) / 64]
Q = np.arange(192).reshape(48, 4) / -64


@pytest.mark.parametrize(
    ("typed", "agent"),
    [
        ("--agent sarsa --features Fourier:2 --alpha 0.01", rl.Sarsa(features=rl.Fourier(2), alpha=0.01)),
        (
            "--agent actor-critic --features tiles:2:3 --lam 0.5",
            rl.ActorCritic(features=rl.Tiles(2, 3), lam=0.5),
        ),
        ("--agent reinforce --no-baseline", rl.Reinforce(baseline=False)),
        ("--agent true-online-td --features x.csv --w0 -3", rl.TrueOnlineTD(features=X, w0=-3)),
        ("--q0 q.csv --epsilon listed:[1,0.5]", rl.QLearning(q0=Q, epsilon=rl.Listed([1, 0.5]))),
    ],
)
def test_the_options_give_the_run_that_python_gives(gridrl, typed, agent):
    np.savetxt("x.csv", X, delimiter=",")
    np.savetxt("q.csv", Q, delimiter=";", header="up;right;down;left")
    gridrl(f"train CliffWalk-v0 {typed} --steps 60 --debug --out run.npz")
    run, expected = rl.load("run.npz"), rl.train(agent, gym.make("CliffWalk-v0"), steps=60, debug=True)
    assert run.agent == agent
    for name, table in expected.estimates.tables.items():
        np.testing.assert_array_equal(run.estimates.tables[name], table)


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("AccessControl-v0 --agent differential-sarsa", "(optimum 2.748)"),
        ("CliffWalk-v0 --agent actor-critic", "Likeliest path"),
        ("RandomWalk-v0 --agent tdc --policy optimal --behaviour uniform", "(by the behaviour)"),
        ("RandomWalk-v0 --agent td0 --features aggregation:5", "Error weighted by time"),
    ],
)
def test_the_summary_suits_the_method(gridrl, typed, says):
    assert says in gridrl(f"train {typed} --steps 100 --debug").out


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("--features fourier", "fourier:ORDER"),
        ("--agent dyna-q --features fourier:2", "takes no features"),
        ("--q0 x.csv", "shape (48, 2), but this env needs the shape (48, 4)"),
    ],
)
def test_a_mistake_is_named(gridrl, typed, says):
    np.savetxt("x.csv", X, delimiter=",")
    assert says in gridrl(f"train CliffWalk-v0 {typed} --steps 1", fails=True).err


def test_a_run_on_a_continuous_env_is_saved_and_evaluated(gridrl):
    short = "--env-arg max_episode_steps=5 --steps 10"
    gridrl(f"train MountainCar-v0 --features tiles:2:2 {short} --debug --out run.npz")
    assert "Mean return -5" in gridrl("evaluate run.npz --episodes 2").out
    run, car = rl.load("run.npz"), gym.make("MountainCar-v0")
    assert run.task.observations.labels[0] == (0, 0)
    with pytest.raises(ValueError, match="spaces differ"):  # the same cells would be other places
        rl.evaluate(run, gym.wrappers.RescaleObservation(car, np.float32(0), np.float32(1)))
