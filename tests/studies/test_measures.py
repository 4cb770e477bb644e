"""What a study's numbers mean: its scores, regret, measures of one's own, and their export."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs
from gridrl_agents import (
    Agent,
    DifferentialQLearning,
    Fourier,
    QLearning,
    Reinforce,
    Sarsa,
    buffer,
    load_study,
    policy_value,
    score,
    solve,
    study,
    train,
    variable,
)

Q = QLearning(alpha=0.5)


def cliff(**arguments):
    return gym.make("CliffWalkTextbook-v0", **arguments)


def test_a_loop_with_a_finite_value_is_in_every_mean():
    world = gridrl_envs.World(
        ["S.$", "..G"], tiles={"$": {"reward": 1}}, rewards={"step": 0, "goal": 2}, gamma=0.9
    )
    env = gridrl_envs.make(world, max_episode_steps=50)  # the optimal policy stays on $ for ever
    result = study({"q": QLearning(epsilon=0.3)}, env, runs=20, episodes=300, grid={"alpha": [0.001, 0.5]})
    best = result.best("greedy_value").one()
    assert best.name == "q alpha=0.5" and best.measure("loops").any()
    assert best.mean("greedy_value").estimate == pytest.approx(best.measure("greedy_value").mean())


def test_with_no_time_limit_a_mean_may_be_infinite_and_says_so():
    result = study(Sarsa(), cliff(max_episode_steps=-1), runs=30, episodes=300, grid={"alpha": [0.9, 0.5]})
    loops = {name: each.measure("loops").sum() for name, each in result.items()}
    assert all(each.mean("greedy_value").estimate == -np.inf for each in result.values())
    assert list(result.best("greedy_value")) == [min(loops, key=loops.get)]
    assert "is infinite" in " ".join(result.notes()) and r"$-\infty$" in result.to_latex()
    assert np.isfinite(result["Sarsa alpha=0.5"].median("greedy_value").estimate)


@pytest.mark.parametrize(
    ("gammas", "given", "used"), [([0.9, 1], None, 1), ([0.9], None, 0.9), ([0.9], 0.5, 0.5)]
)
def test_all_agents_are_scored_at_one_discount(gammas, given, used):
    result = study(Q, cliff(), runs=3, episodes=1000, grid={"gamma": gammas}, gamma=given)
    for results in result.values():
        assert results.measure("greedy_value") == pytest.approx([-sum(used**t for t in range(13))] * 3)
    assert f"at gamma {used}" in " ".join(result.notes())


def test_an_average_reward_method_is_scored_by_its_gain():
    env = gym.make("JumpGrid-v0")
    result = study(DifferentialQLearning(), env, runs=2, steps=3000)
    run = train(DifferentialQLearning(), env, steps=3000, seed=1)
    assert result.one().measure("greedy_value")[1] == pytest.approx(score(run).value)
    assert "reward per step" in result.table()[0] and "optimal gain on JumpGrid-v0 is 2 " in " ".join(
        result.notes()
    )


def test_score_on_scores_on_the_true_env_what_was_learned_on_a_shaped_one():
    shaped = gym.wrappers.TransformReward(cliff(), lambda reward: 10 * reward)
    results = study(Q, shaped, runs=2, episodes=100, score_on=cliff(), workers=1).one()
    assert results.measure("greedy_value").tolist() == [-13, -13] and results.mean().estimate < -130
    with pytest.raises(ValueError, match="spaces"):
        study(Q, cliff(), runs=1, episodes=1, score_on=gym.make("DynaMaze-v0"))


class NeverUp(gym.Wrapper):
    def reset(self, **options):
        return self.env.reset(**options)[0], {"action_mask": np.array([0, 1, 1, 1], np.int8)}

    def step(self, action):
        return *self.env.step(action)[:-1], {"action_mask": np.array([0, 1, 1, 1], np.int8)}


def test_score_on_keeps_to_the_masks_that_a_wrapper_gave_in_training():
    def bare():
        return gym.make("GridWorld-v0", layout=["S..", "..G"])

    result = study(Q, NeverUp(bare()), runs=1, episodes=200, gamma=0.9, score_on=bare(), workers=1)
    assert result.one().measure("greedy_value") == pytest.approx([-1 - 0.9])  # `up` still has its q0 of 0


def test_score_on_keeps_a_stochastic_policy_to_its_masks_in_states_that_were_never_met():
    def outcomes(s, a):
        yield 1.0, s + 1, float(s == 2), s == 2

    model = gridrl_envs.Model.from_dynamics(outcomes, start=0, actions=lambda s: [0] if s else [0, 1])
    one_step = gym.wrappers.TransformReward(gridrl_envs.make(model, max_episode_steps=1), float)
    whole = gridrl_envs.make(model)
    result = study(Reinforce(), one_step, runs=1, episodes=1, gamma=0.5, score_on=whole, workers=1)
    assert result.one().measure("greedy_value") == pytest.approx([0.25])  # as for every legal policy


class Counter(Agent):
    total = variable(0.0)

    def learn(self, s, a, reward, next_s, terminated):
        self.total += reward


@pytest.mark.slow
def test_a_metric_reads_each_runs_own_buffer():
    class Remembers(QLearning):
        rewards = buffer(float)

        def learn(self, s, a, reward, next_s, terminated):
            self.rewards.append(reward)

    metrics = {"kept": lambda run: run.table("rewards").sum()}
    results = study(Remembers(), cliff(), runs=8, episodes=2, metrics=metrics, workers=1).one()
    assert results.measure("kept").tolist() == results.measure("total_reward").tolist()


def test_a_rule_with_no_estimates_has_its_online_measures():
    results = study(
        Counter(), cliff(), runs=2, episodes=2, metrics={"t": lambda run: run.table("total")}
    ).one()
    assert results.measure("t").tolist() == results.measure("total_reward").tolist()
    assert "regret" in results.measures and "greedy_value" not in results.measures


@pytest.mark.parametrize("options", [{}, {"keep": "curves"}, {"metrics": ["regret"], "checkpoints": 1}])
def test_regret_by_episode_is_against_the_best_plan_within_the_time_limit(options):
    env = gym.make("RiverSwim-v0", max_episode_steps=20)
    returns = study(Q, env, runs=4, episodes=30).one().returns
    regret = (solve(env, gamma=1, horizon=20).start_value - returns).cumsum(axis=1)
    results = study(Q, env, runs=4, episodes=30, **options).one()
    assert results.measure("regret") == pytest.approx(regret[:, -1])
    assert results.curve("regret").mean == pytest.approx(regret.mean(axis=0))
    by_step = study(Q, env, runs=4, steps=600, **options).one()
    assert by_step.measure("regret") == pytest.approx(regret[:, -1])


@pytest.mark.parametrize("limit", [-1, 5000])
def test_regret_by_step_is_against_the_gain(limit):
    env = gym.make("RiverSwim-v0", max_episode_steps=limit)
    results = study(Q, env, runs=3, steps=1000).one()
    expected = solve(env, criterion="average").gain * results.checkpoints - results.metric("total_reward")
    assert results.metric("regret") == pytest.approx(expected)
    assert results.measure("regret") == pytest.approx(expected[:, -1])


def test_regret_on_a_new_env_for_each_run_and_where_there_is_none():
    def maze(seed):
        return gym.make("RandomMaze-v0", size=7, seed=seed, max_episode_steps=50)

    results = study(Q, maze, runs=3, episodes=5, metrics="regret").one()
    best = [solve(maze(seed), gamma=1, horizon=50).start_value for seed in range(3)]
    assert results.measure("regret") == pytest.approx(5 * np.array(best) - results.returns.sum(axis=1))
    with pytest.raises(ValueError, match="the map changes"):
        study(Q, gym.make("BlockingMaze-v0"), runs=1, episodes=1, metrics="regret")
    with pytest.raises(ValueError, match="has no regret"):
        study(Q, maze, runs=1, episodes=1).best("regret")


def test_final_return_and_functions_serve_as_measures():
    result = study(Q, cliff(), runs=8, episodes=45, grid={"alpha": [0.01, 0.5]})

    def late(results):
        return results.returns[:, -5:].mean(axis=1)

    for measure in ("final_return", late):
        assert result.differences(measure)[0].estimate == pytest.approx(
            np.subtract(*map(late, result.values())).mean()
        )
        assert result.sensitivity("alpha", measure)[0].best == 0.5
        assert list(result.rescore(measure, runs=2, lower=True)) == ["QLearning alpha=0.01"]
    assert (
        result.best(lambda results: results.iqm("regret"), lower=True).keys() == result.best("regret").keys()
    )
    with pytest.raises(TypeError, match="a number for each run"):
        result.differences(lambda results: results.returns.mean())
    with pytest.raises(TypeError, match="each of 8 runs"):
        result.best(lambda results: results.returns)
    ragged = study(Q, cliff(), runs=4, steps=3000).one()
    for row, episodes, final in zip(
        ragged.returns, *map(ragged.measure, ("episodes", "final_return")), strict=True
    ):
        assert final == pytest.approx(row[:episodes][-int(np.ceil(episodes / 10)) :].mean())


def test_a_metric_sees_returns_and_probabilities():
    env = cliff()
    metrics = {
        "sum": lambda run: run.returns.sum(),
        "exploring": lambda run: policy_value(env, run.probabilities, gamma=0.9)[36],
    }
    results = study(Q, env, runs=3, steps=900, checkpoints=[], metrics=metrics).one()
    run = train(Q, env, steps=900, seed=2)
    assert results.measure("sum")[2] == run.returns.sum()
    assert results.measure("exploring")[2] == pytest.approx(
        policy_value(env, run.probabilities, gamma=0.9)[36]
    )


@pytest.mark.slow
@pytest.mark.parametrize("agent", [Sarsa(alpha=0.01, features=Fourier(2)), Reinforce()])
def test_linear_and_stochastic_policies_are_scored_and_kept(agent):
    env = gym.make("FourByThree-v0", gamma=0.9)
    run, metrics = train(agent, env, episodes=20, seed=1), {"w": lambda run: run.weights.sum()}
    full, usual = (
        study(agent, env, runs=2, episodes=20, metrics=metrics, keep=keep).one() for keep in ("tables", None)
    )
    assert np.array_equal(full.weights[1], run.weights) and usual.measure("w")[1] == run.weights.sum()
    assert (
        full.measure("greedy_value")[1] == usual.measure("greedy_value")[1] == pytest.approx(score(run).value)
    )
    with pytest.raises(ValueError, match='keep="tables"'):
        _ = usual.probabilities


def test_grids_for_one_agent_and_for_the_env():
    grid = {"sarsa": {"alpha": [0.2]}, "alpha": [0.1, 0.5], "env.slip": [0, 0.3]}
    result = study({"sarsa": Sarsa(), "q": Q}, cliff(max_episode_steps=60), runs=3, episodes=9, grid=grid)
    assert len(result) == 6 and len(result.best()) == 4 and len(result.differences()) == 6
    run = train(Sarsa(alpha=0.2), cliff(slip=0.3, max_episode_steps=60), episodes=9, seed=1)
    assert np.array_equal(result["sarsa alpha=0.2 env.slip=0.3"].returns[1], run.returns)
    assert [line.values for line in result.sensitivity("env.slip")] == [[0, 0.3]] * 3
    assert len(result.plot().axes) == 2
    with pytest.raises(ValueError, match="Pass a function"):
        study(Q, gym.Wrapper(cliff()), runs=1, episodes=1, grid={"env.slip": [0.1]})


@pytest.mark.slow
def test_the_river_swim_script_goes_from_tuning_to_a_figure_and_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[2] / "scripts" / "river_swim_paper.py")
    dithering, *others = (each.mean("regret") for each in load_study("river-swim/final").values())
    assert all(other.n == 200 and other.high < dithering.low / 5 for other in others)
    assert b"/MediaBox [ 0 0 237.6 158.4 ]" in Path("river-swim/regret.pdf").read_bytes()
    assert Path("river-swim/table.tex").read_text().count(r"\\") == 4


def test_a_dataframe_has_the_csvs_rows_and_latex_keeps_names_as_text(tmp_path):
    import pandas as pd

    result = study(
        {r"[a]_1 & 50% $\input{x}$": Q, "b--c": Sarsa()}, cliff(), runs=3, episodes=4, metrics="loops"
    )
    for rows in ("runs", "episodes", "checkpoints", "curves", "summary"):
        written = pd.read_csv(result.to_csv(tmp_path / "out.csv", rows))
        pd.testing.assert_frame_equal(result.to_dataframe(rows).astype(written.dtypes), written)
    _, _, head, _, first, second, *_ = result.to_latex({"Steps #": "episodes"}).splitlines()
    assert head == r"agent & runs & Steps \# \\" and second == r"b-{}-c & $3$ & $4 \pm 0$ \\"
    assert first.startswith(r"{[}a{]}\_1 \& 50\% \$\textbackslash{}input\{x\}\$ & ")
