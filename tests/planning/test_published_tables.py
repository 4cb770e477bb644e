"""Every exact table in the books."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from published import PUBLISHED

from gridrl_agents.planning import METHODS, epsilon_greedy, policy_value, solve, sweeps
from gridrl_envs import model_of

ARROWS = "^>v<o"


def assert_matches(name, values, key=None):
    entry = PUBLISHED[name]
    table = np.array(entry["table"] if key is None else entry["table"][key], float).ravel()
    printed = ~np.isnan(table)
    atol = entry["tolerance"] + 1e-9
    np.testing.assert_allclose(np.ravel(values)[printed], table[printed], rtol=0, atol=atol)


def zhao(name):
    entry = PUBLISHED[name]
    given = entry["parameters"]
    rewards = {
        "bump": given["r_boundary"],
        "forbidden": given["r_forbidden"],
        "goal": given["r_target"],
        "step": given["r_other"],
    }
    model = model_of(gym.make("ForbiddenGrid-v0", rewards=rewards, continuing=not given["target_terminal"]))
    if quirk := entry.get("quirk"):
        pair = (quirk["row"] * 5 + quirk["col"]) * 5 + given["actions"].index(quirk["action"])
        reward = model.reward.copy()
        reward[model.offsets[pair]] = quirk["reward"]
        model = dataclasses.replace(model, reward=reward)
    return model


def shortest(env, **options):
    """The steps that the optimal policy takes from the start."""
    best = solve(env, **options)
    counting = dataclasses.replace(best.model, reward=np.ones_like(best.model.reward))
    return policy_value(counting, best.policy, gamma=1)[best.model.start_states]


@pytest.mark.parametrize("method", METHODS)
def test_optimal_values(method):
    for name in ("zhao_fig3.4a", "zhao_fig3.4d"):
        assert_matches(name, solve(zhao(name), method=method).v)
    for name, env in [
        ("forbiddengrid_v0_values", "ForbiddenGrid-v0"),
        ("sb_fig3.5", "JumpGrid-v0"),
        ("aima4_fig17.3", "FourByThree-v0"),
    ]:
        assert_matches(name, solve(gym.make(env), method=method).v)
    for gamma in (1, 0.9):
        best = solve(gym.make("CliffWalk-v0"), gamma=gamma, method=method)
        assert_matches("cliffwalk_v0_exact", best.start_value, f"gamma_{gamma}")


@pytest.mark.parametrize("horizon", [1, 3, 15, 30])
def test_short_episodes(horizon):
    name = f"zhao_fig5.4_length{horizon}"
    assert_matches(name, solve(zhao(name), horizon=horizon).v)


@pytest.mark.parametrize("name", ["zhao_fig5.6b_eps0.1", "zhao_fig5.6c_eps0.2", "zhao_fig5.6d_eps0.5"])
def test_exploring_around_the_optimal_policy(name):
    given = PUBLISHED[name]["parameters"]
    greedy = np.eye(5, dtype=bool)[[ARROWS.index(arrow) for arrow in "".join(given["greedy_actions"])]]
    assert_matches(name, policy_value(zhao(name), epsilon_greedy(greedy, given["epsilon"])))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["zhao_fig5.7b_eps0.1", "zhao_fig5.7c_eps0.2", "zhao_fig5.7d_eps0.5"])
def test_best_epsilon_greedy_policy(name, method):
    epsilon = PUBLISHED[name]["parameters"]["epsilon"]
    assert_matches(name, solve(zhao(name), epsilon=epsilon, method=method).v)


@pytest.mark.parametrize("method", ["direct", "sweeps"])
def test_random_policies(method):
    def random(env, **options):
        return policy_value(gym.make(env, **options), "uniform", method=method)

    assert_matches("sb_fig3.2", random("JumpGrid-v0"))
    assert_matches("sb_fig4.1_kinf", random("CornerGrid-v0"))
    assert_matches("sb_ex6.2_values", random("RandomWalk-v0")[1:-1])
    assert_matches("random_walk19_values", random("RandomWalk-v0", length=19, left_reward=-1)[1:-1])


def test_policy_evaluation_sweep_by_sweep():
    followed = list(sweeps(gym.make("CornerGrid-v0"), policy="uniform"))
    assert not followed[0].v.any()
    for k in (1, 2, 3, 10):
        assert (followed[k].number, followed[k].stage) == (k, "evaluation")
        assert_matches(f"sb_fig4.1_k{k}", followed[k].v)
    assert (followed[3].greedy <= solve(gym.make("CornerGrid-v0")).optimal).all()  # as the book remarks


def test_rewards_for_being_in_a_state():
    """The third edition pays for the state that is left, and for an exit on leaving it."""
    model = model_of(gym.make("FourByThree-v0"))
    state = np.repeat(np.arange(12), np.diff(model.offsets[::4]))
    paid = np.array([-0.04] * 3 + [1, -0.04, 0, -0.04, -1] + [-0.04] * 4)
    best = solve(dataclasses.replace(model, reward=paid[state], terminated=model.terminal[state]))
    assert_matches("aima3_fig17.3", best.v)
    for action, arrow in zip(
        best.policy, "".join(PUBLISHED["aima3_fig17.3"]["policy_computed"]), strict=True
    ):
        assert arrow in ("+", "-", "#", ARROWS[action])


def test_shortest_paths():
    assert_matches("zhao_fig7.2_7.3_path", shortest(zhao("zhao_fig7.2_7.3_path"), gamma=1))
    assert_matches("sb_ex6.5_shortest", shortest(gym.make("WindyGrid-v0")))
    assert_matches("sb_fig8.2_shortest", shortest(gym.make("DynaMaze-v0")))
    for actions in (8, 9):
        assert_matches(
            "windy_kings", shortest(gym.make("WindyGrid-v0", actions=actions)), f"{actions}_actions"
        )
    for name, env in [("sb_fig8.4_blocking", "BlockingMaze-v0"), ("sb_fig8.5_shortcut", "ShortcutMaze-v0")]:
        assert_matches(f"{name}_shortest", shortest(gym.make(env)), "before")
        assert_matches(f"{name}_shortest", shortest(gym.make(env), phase=1), "after")
        assert solve(gym.make(env), phase=1).world.layout == PUBLISHED[f"{name}_shortest"]["layout_after"]


def test_exploring_on_the_windy_grid():
    assert_matches("sb_ex6.5_eps_length", -solve(gym.make("WindyGrid-v0"), epsilon=0.1).start_value)


@pytest.mark.parametrize("env", ["CliffWalkTextbook-v0", "CliffWalking-v1"])
def test_textbook_cliff(env):
    env, name = gym.make(env), "cliffwalk_textbook_exact"
    best = solve(env, gamma=1)
    assert_matches(name, best.start_value, "optimal_return")
    assert_matches(name, solve(env, gamma=1, epsilon=0.1).start_value, "best_epsilon_greedy_return")
    around = policy_value(env, epsilon_greedy(best.optimal, 0.1), gamma=1)
    assert_matches(name, around[36], "epsilon_greedy_around_optimal_return")


def test_the_gains_of_access_control_and_river_swim():
    queue, computed = gym.make("AccessControl-v0"), PUBLISHED["access_control_gain"]["table"]["same_step"]
    for epsilon, key in ((0, "optimal"), (0.1, "best_with_epsilon_0_1")):
        assert solve(queue, criterion="average", epsilon=epsilon).gain == pytest.approx(
            computed[key], abs=2e-5
        )
    assert solve(gym.make("RiverSwim-v0"), criterion="average").gain == pytest.approx(72900 / 109)
