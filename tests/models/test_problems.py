"""The books' problems against exact figures. Each entry's `kind` says where its table comes from."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import MonteCarlo, policy_value, solve, sweeps, train
from gridrl_envs import NoModelError, make, model_of
from gridrl_envs.problems.baird import FEATURES

PUBLISHED = json.loads((Path(__file__).parents[1] / "data" / "published_problems.json").read_text())


def published(name, *keys):
    table = PUBLISHED[name]["table"]
    for key in keys:
        table = table[key]
    return pytest.approx(np.array(table), abs=PUBLISHED[name]["tolerance"])


def model(name, **arguments):
    return model_of(make(name, **arguments))


def test_the_bandit_draws_its_arms_from_its_seed():
    values = np.array([solve(model("Bandit-v0", seed=seed)).q[0] for seed in range(200)])
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.07)
    assert values.max(axis=1).mean() == pytest.approx(1.5388, abs=0.13)
    env = make("Bandit-v0", arms=3, seed=7, mean=4)
    assert solve(env).q[0] == pytest.approx(values[7, :3] + 4)
    env.reset(seed=0)
    pulls = np.array([env.step(1)[1:3] for _ in range(900)])
    assert (pulls[:, 0].mean(), pulls[:, 0].std()) == pytest.approx((values[7, 1] + 4, 1), abs=0.1)
    assert pulls[:, 1].all()


def test_the_gambler():
    gambler = model("Gambler-v0")
    best = solve(gambler, tol=1e-12)
    assert best.v[1:100] == published("sb_fig4.3_values")
    smallest = (best.q >= best.v[:, None] - 1e-9).argmax(axis=1)
    assert np.array(gambler.actions)[smallest[1:100]] == published("sb_fig4.3_policy")
    assert solve(model("Gambler-v0", p=0.25)).start_value == pytest.approx(0.25)


def test_the_car_rental():
    rental = model("CarRental-v0")
    moves = np.array(rental.actions)[solve(rental).policy]
    assert moves.reshape(21, 21) == published("sb_fig4.2_policy")
    assert moves[rental.index((20, 0))] == 5
    nothing = np.full(441, rental.actions.index(0))
    policies = np.array([s.policy for s in sweeps(rental, "policy-iteration", policy=nothing, direct=True)])
    changed = (policies[1:] != policies[:-1]).sum(axis=1)
    assert changed[changed > 0].tolist() == PUBLISHED["sb_fig4.2_iterations"]["states_changed_computed"]


def test_blackjack():
    game = model("BlackjackTextbook-v0")
    v = policy_value(game, [int(hand.player < 20) for hand in game.states])
    best = solve(game)
    for ace, name in ((True, "usable_ace"), (False, "no_usable_ace")):
        table = np.array([[game.index((i, j, ace)) for j in range(1, 11)] for i in range(12, 22)])
        assert v[table] == published("sb_fig5.1_values", name)
        assert 12 + best.policy[table].sum(axis=0) == published("sb_fig5.2_policy", name)
    assert v @ game.start == pytest.approx(PUBLISHED["sb_fig5.1_values"]["value_from_the_deal"], abs=1e-7)
    assert v[game.index((13, 2, True))] == pytest.approx(PUBLISHED["sb_fig5.3_value"]["computed"], abs=1e-8)
    assert best.start_value == published("gymnasium_blackjack_v1_optimal", "sab")
    with pytest.raises(NoModelError):
        model_of(gym.make("Blackjack-v1"))


@pytest.mark.slow
def test_blackjack_is_learned_from_exploring_starts():
    env = make("BlackjackTextbook-v0")
    run = train(MonteCarlo(exploring_starts=True), env, episodes=300_000)
    assert len(env.unwrapped.start_choices) == 200
    assert policy_value(env, run.policy) @ model_of(env).start == pytest.approx(-0.0431, abs=0.005)


def test_the_small_racetrack():
    track = model("Racetrack-v0")
    assert track.reachable.sum() == published("racetrack_barto_small", "reachable_states")
    assert solve(track).start_value == published("racetrack_barto_small", "start_value")


def test_a_track_of_ones_own(tmp_path):
    (tmp_path / "bend.txt").write_text("#G\r\ns.\r\n")
    for track in (["#G", "S."], "#G\nS.", tmp_path / "bend.txt", str(tmp_path / "bend.txt")):
        assert solve(make("Racetrack-v0", track=track)).start_value == pytest.approx(-1 / 0.9)
    speeds = model("Racetrack-v0", track="left").coordinates[:, 2:]
    assert (speeds.min(), speeds.max()) == (0, 4)
    for track, message in (("lft", "Did you mean 'left'"), (["SCG", "..."], "not 'C'")):
        with pytest.raises(ValueError, match=message):
            make("Racetrack-v0", track=track)


def test_the_thousand_walk():
    walk = model("ThousandWalk-v0")
    transitions, rewards = walk.to_arrays()
    step, v = np.eye(1000) - transitions[1:-1, 0, 1:-1], solve(walk).v[1:-1]
    groups = np.repeat(np.eye(10), 100, axis=0)
    weighted = groups.T * np.linalg.solve(step.T, walk.start[1:-1])
    limits = weighted @ v / weighted.sum(axis=1)
    fixed_point = np.linalg.solve(weighted @ step @ groups, weighted @ rewards[1:-1, 0])
    assert limits == pytest.approx(PUBLISHED["sb_fig9.1_mc"]["computed"], abs=1e-4)
    assert fixed_point == pytest.approx(PUBLISHED["sb_fig9.2_td"]["computed"], abs=1e-4)


def gain(problem, probabilities):
    transitions, rewards = problem.to_arrays()
    chain = np.einsum("sa,san->sn", probabilities, transitions)
    paid = (probabilities * np.where(probabilities > 0, rewards, 0)).sum(axis=1)
    return problem.start @ np.linalg.matrix_power(chain, 4096) @ paid


def test_access_control():
    queue = model("AccessControl-v0")
    for name, fewest in (
        ("optimal", {1: 11, 2: 4, 4: 1, 8: 1}),
        ("drawn_policy", {1: 6, 2: 4, 4: 2, 8: 1}),
        ("always_accept", {1: 1, 2: 1, 4: 1, 8: 1}),
    ):
        policy = [int(free >= fewest[priority]) for free, priority in queue.states]
        assert gain(queue, np.eye(2)[policy]) == published("access_control_gain", "same_step", name)
    for name, epsilon in (("optimal", 0), ("best_with_epsilon_0_1", 0.1)):
        best = solve(queue, criterion="average", epsilon=epsilon)
        assert best.gain == published("access_control_gain", "same_step", name)


def test_bairds_weights_diverge():
    transitions, _ = model("Baird-v0").to_arrays()
    assert transitions[:, 0] == pytest.approx(np.tile([1 / 6] * 6 + [0], (7, 1)))
    w = np.array([1, 1, 1, 1, 1, 1, 10, 1.0])
    for _ in range(1000):
        w += 0.01 / 7 * (0.99 * transitions[:, 1] @ FEATURES @ w - FEATURES @ w) @ FEATURES
    assert w == published("sb_fig11.2")


@pytest.mark.parametrize(("p", "name"), [(0.585786, "best_value"), (0.95, "p_0.95"), (0.05, "p_0.05")])
def test_the_short_corridor(p, name):
    value = policy_value(model("ShortCorridor-v0"), np.tile([1 - p, p], (4, 1)))[0]
    assert value == pytest.approx(PUBLISHED["sb_ex13.1"]["computed"][name], abs=1e-4)


def test_river_swim():
    river = model("RiverSwim-v0")
    values = PUBLISHED["riverswim_strehl_littman"]["optimal_values_gamma_0_95"]
    assert solve(river).v == pytest.approx(values, abs=1e-4)
    assert gain(river, np.eye(2)[[1] * 6]) == published("riverswim_strehl_littman")
