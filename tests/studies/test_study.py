"""A study's runs are the runs of `train`, whatever is kept and however they are shared out."""

import csv
import pickle

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import (
    TD0,
    Agent,
    DynaQ,
    QLearning,
    Sarsa,
    StudyWarning,
    batched,
    policy_value,
    score,
    study,
    train,
)
from gridrl_agents.core.budget import Budget
from gridrl_agents.planning import Truth
from gridrl_agents.studies import arguments, mean_interval, plan
from gridrl_envs.worlds.generators import maze

AGENTS = {"sarsa": Sarsa(alpha=0.5), "q": QLearning(alpha=0.5)}
Q = {"q": AGENTS["q"]}


@pytest.fixture
def cliff():
    return gym.make("CliffWalkTextbook-v0")


@pytest.mark.parametrize(
    ("runs", "episodes", "batch"), [(100, 500, 26), (40, 50_000, 4), (4, 50_000, 1), (50_000, 100, 2084)]
)
def test_a_batch_is_worth_starting_and_leaves_work_for_other_cores(cliff, runs, episodes, batch):
    (experiment,) = arguments.experiments_of(Q, cliff, None, True, 0)
    assert experiment.batch_size(plan.Plan(runs, 0, Budget(episodes), (), {}, "summary", True), 1) == batch


def test_runs_that_are_missing_from_a_mean_are_owned_up_to(cliff):
    short = study(Q, gym.make("DynaMaze-v0"), runs=40, steps=400, checkpoints=[])
    none = int((short["q"].measure("episodes") == 0).sum())
    assert 0 < none < 40 and f"leaves out {none} runs that finished no episode" in " ".join(short.notes())


def test_a_note_on_the_edge_of_the_grid_names_its_env(cliff):
    result = study(Q, {"a": cliff, "b": cliff}, runs=2, episodes=20, grid={"alpha": [0.01, 0.5]})
    assert result.notes()[-2:] == [
        f"The best alpha for q on {env}, 0.5, is the highest tried." for env in "ab"
    ]


def test_any_run_can_be_repeated_alone():
    env = gym.make("CliffWalk-v0", slip=0.2)
    result = study(AGENTS, env, runs=30, episodes=60, seed=5, keep="tables")
    assert np.array_equal(result["sarsa"].seeds, result["q"].seeds)
    for name, agent in AGENTS.items():
        results = result[name]
        assert results.returns.shape == results.lengths.shape == (30, 60)
        for i in (0, 13, 29):
            run = train(agent, env, episodes=60, seed=results.seeds[i])
            for part in ("returns", "lengths", "q", "v", "policy"):
                assert np.array_equal(getattr(results, part)[i], getattr(run, part))
            exact, within_limit = score(run), policy_value(env, run.policy, horizon=1000)[36]
            assert results.measure("greedy_value")[i] == pytest.approx(within_limit)
            assert results.measure("loops")[i] == exact.loops
            assert results.measure("mean_return")[i] == pytest.approx(run.returns.mean())
            assert results.measure("mean_length")[i] == pytest.approx(run.lengths.mean())


def test_studies_with_different_seeds_share_no_run(cliff):
    first, second = (study(Q, cliff, runs=50, episodes=1, seed=seed)["q"].seeds for seed in (0, 1))
    assert first.tolist() == list(range(50))
    assert not set(first) & set(second)


def test_workers_change_nothing_not_even_rounding(cliff):
    one, three = (study(Q, cliff, runs=200, episodes=40, keep="curves", workers=n)["q"] for n in (1, 3))
    assert np.array_equal(one.curve().mean, three.curve().mean)
    assert np.array_equal(one.curve().low, three.curve().low)
    assert np.array_equal(one.measure(), three.measure())


def test_keeping_less_gives_the_same_numbers(cliff):
    full, curves, summary = (
        study(AGENTS, cliff, runs=100, episodes=80, keep=keep) for keep in ("episodes", "curves", "summary")
    )
    assert full.summary() == curves.summary() == summary.summary()
    truth = mean_interval(full["q"].lengths)
    for result in (full, curves):
        curve = result["q"].curve("lengths")
        np.testing.assert_allclose([curve.mean, curve.low, curve.high], truth[:3])
    with pytest.raises(ValueError, match='keep="episodes"'):
        _ = curves["q"].returns
    with pytest.raises(ValueError, match='keep="curves"'):
        summary["q"].curve()


def test_memory_follows_what_is_kept(cliff):
    result = study(Q, cliff, runs=3000, episodes=30, keep="summary", score=False)
    assert len(pickle.dumps(result["q"])) < 3000 * 64


def test_a_policy_that_loops_counts_with_what_it_earns_within_the_time_limit(cliff):
    result = study(AGENTS, cliff, runs=200, episodes=500)
    sarsa, q = result.summary()
    assert 10 <= sarsa["loops"] <= 60
    values, loops = (result["sarsa"].measure(name) for name in ("greedy_value", "loops"))
    assert set(values[loops]) == {-1000} and sarsa["greedy_value"] == pytest.approx(values.mean())
    assert sarsa["greedy_value_median"] == -17 and "median" in result.table()[0]
    assert result.differences("greedy_value")[0].n == 200
    assert result["q"].baselines("greedy_value")["optimal"] == -13
    assert (q["greedy_value"], q["optimal"]) == (-13, 200)
    assert sarsa["mean_return"] > q["mean_return"]  # online, the safe path pays
    (difference,) = result.differences()
    assert difference.significant
    assert difference.estimate == pytest.approx(sarsa["mean_return"] - q["mean_return"])
    assert result["q"].baselines()["optimal"] == -13


def test_a_budget_in_steps_gives_curves_by_step():
    env = gym.make("BlockingMaze-v0", rewards={"step": -0.25})
    results = study(Q, env, runs=5, steps=2500, checkpoints=700)["q"]
    assert results.checkpoints.tolist() == [700, 1400, 2100, 2500]
    for point, steps in enumerate(results.checkpoints):
        run = train(Q["q"], env, steps=steps, seed=3)
        assert results.metric("total_reward")[3, point] == pytest.approx(run.total_reward)
        assert results.metric("episodes")[3, point] == run.episodes
    assert np.array_equal(results.returns[3][results.lengths[3] > 0], run.returns)
    assert np.isnan(results.returns[results.lengths == 0]).all()
    assert results.curve("total_reward").unit == "steps"
    assert (results.curve("returns").n == 5).all()


def test_on_a_map_that_changes_all_runs_are_scored_on_the_same_one():
    env = gym.make("BlockingMaze-v0")
    results = study(Q, env, runs=40, episodes=3, keep="tables")["q"]
    assert results.measure("steps").min() < 1000 < results.measure("steps").max()
    last = Truth(env, phase=1)
    assert results.measure("greedy_value") == pytest.approx(last.start_values(results.policy))
    early = study(DynaQ(alpha=1, planning_steps=50), env, runs=4, steps=999, keep="tables").one()
    assert early.measure("greedy_value") == pytest.approx(Truth(env).start_values(early.policy))
    assert early.measure("greedy_value").max() > 0


def test_metrics_see_the_tables_at_each_checkpoint():
    env, agent = gym.make("RandomWalk-v0"), TD0(v0=0.5)
    metrics = {
        "value_error": "value_error",
        "middle": lambda run: run.v[3],
        "all at once": batched(lambda runs: runs.v[:, 3]),
    }
    results = study({"td": agent}, env, runs=9, episodes=20, checkpoints=range(0, 20, 5), metrics=metrics)[
        "td"
    ]
    run, truth = train(agent, env, episodes=10, seed=4), policy_value(env, "uniform")
    assert results.metric("value_error")[4, 2] == pytest.approx(np.sqrt(np.mean((run.v - truth)[1:6] ** 2)))
    assert results.metric("value_error")[:, 0] == pytest.approx(np.sqrt(1 / 18))
    assert results.metric("middle")[4, 2] == run.v[3]
    assert np.array_equal(results.metric("middle"), results.metric("all at once"))
    assert np.array_equal(results.measure("mean_middle"), results.metric("middle").mean(axis=1))


def test_a_faulty_metric_stops_the_study(cliff):
    with pytest.raises(TypeError, match="one number for each run"):
        study(Q, cliff, runs=4, episodes=2, metrics={"top": batched(lambda runs: runs.q.max())})
    with pytest.raises(ValueError, match="read-only"):
        study(Q, cliff, runs=4, episodes=2, metrics={"wipe": lambda run: run.q.fill(0)})


def test_a_grid_with_sensitivity_and_rescoring(cliff):
    result = study(AGENTS, cliff, runs=30, episodes=50, grid={"alpha": np.array([0.4, 0.05, 0.1])})
    assert result.one("q", alpha=0.1) is result["q alpha=0.1"]
    assert np.array_equal(
        result["q alpha=0.1"].returns[2], train(QLearning(alpha=0.1), cliff, episodes=50, seed=2).returns
    )
    sarsa, _ = result.sensitivity()
    assert (sarsa.values, sarsa.best) == ([0.05, 0.1, 0.4], 0.4)
    assert "highest tried" in sarsa.note
    assert sarsa.note in result.notes()
    again = result.rescore(runs=20)
    assert list(again) == ["sarsa alpha=0.4", "q alpha=0.4"]
    assert again["q alpha=0.4"].seeds.tolist() == list(range(30, 50))
    assert len(result.differences()) == 15
    assert len(result.differences(against="q alpha=0.4")) == 5


def test_several_envs_and_a_new_maze_for_each_run(cliff):
    def new_maze(seed):
        return gym.make("GridWorld-v0", world=maze(7, seed=seed))

    envs = {"cliff": cliff, "mazes": new_maze, "worlds": lambda seed: maze(7, seed=seed)}
    result = study(Q, envs, runs=4, episodes=30)
    assert list(result) == ["q on cliff", "q on mazes", "q on worlds"]
    run = train(Q["q"], new_maze(3), episodes=30, seed=3)
    assert np.array_equal(result["q on mazes"].returns[3], run.returns)
    assert np.array_equal(result["q on mazes"].returns, result["q on worlds"].returns)
    assert result["q on mazes"].measure("greedy_value")[3] == pytest.approx(score(run).value)
    assert result.differences() == []


def test_masks_are_honoured():
    env = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))
    for masks in (True, False):
        results = study(Q, env, runs=3, episodes=5, masks=masks)["q"]
        assert np.array_equal(results.returns[1], train(Q["q"], env, episodes=5, seed=1, masks=masks).returns)
        assert np.isfinite(results.measure("greedy_value")).all()


class Unlucky(Agent):
    """Its first draw decides whether a run blows up, raises, or learns."""

    def learn(self, s, a, reward, next_s, terminated):
        luck = self.random() if self.steps == 0 else 1.0
        if luck < 0.2:
            raise ValueError("bad luck")
        if luck < 0.4:
            self.q[0, 0] = np.nan
        self.update(s, a, reward)


def test_failed_and_diverged_runs_are_counted_and_in_no_mean(cliff, tmp_path):
    with pytest.warns(StudyWarning, match="diverged"):
        result = study(Unlucky(), cliff, runs=100, episodes=3, metrics=["greedy_value"])
    results = result["Unlucky"]
    assert results.counts["failed"] > 5 and results.counts["diverged"] > 5
    assert sum(results.counts.values()) == results.runs == 100
    assert np.isnan(results.returns[~results.ok]).all()
    assert results.mean().estimate == pytest.approx(results.returns[results.ok].mean())
    assert (results.curve().n == results.counts["ok"]).all()
    seed = int(results.seeds[results.status == "failed"][0])
    assert "bad luck" in results.errors[seed] and "bad luck" in str(result).replace("\n", " ")
    with pytest.raises(ValueError, match="bad luck"):
        train(Unlucky(), cliff, episodes=3, seed=seed)
    with result.to_csv(tmp_path / "runs.csv").open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == results.status.tolist()


def test_endless_runs_are_counted():
    env = gym.make("ForbiddenGrid-v0", continuing=True, max_episode_steps=-1)
    with pytest.warns(StudyWarning, match="never ended"):
        result = study(Q, env, runs=2, episodes=2)
    assert result["q"].counts["endless"] == 2
    assert "endless" in str(result)


def test_csv_is_tidy_and_keeps_names_as_text(cliff, tmp_path):
    agents = {'=SUM(1), "学习"': Q["q"], "sarsa": AGENTS["sarsa"]}
    result = study(agents, cliff, runs=3, episodes=4, grid={"epsilon": [0.1, 0.2]}, metrics="optimal_share")

    def rows(kind):
        with result.to_csv(tmp_path / "out.csv", kind).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    last, results = rows("episodes")[-1], result["sarsa epsilon=0.2"]
    assert (last["agent"], last["epsilon"], last["seed"], last["episode"]) == ("sarsa", "0.2", "2", "4")
    assert float(last["return"]) == results.returns[2, 3]
    assert rows("runs")[0]["agent"] == '\'=SUM(1), "学习"'
    assert float(rows("checkpoints")[-1]["optimal_share"]) == results.metric("optimal_share")[2, 3]
    assert float(rows("summary")[-1]["mean_return_low"]) == results.mean().low
    sizes = [len(rows(kind)) for kind in ("runs", "episodes", "checkpoints", "curves", "summary")]
    assert sizes == [12, 48, 48, 80, 4]


def test_progress_rises_to_one_and_a_study_can_be_pickled(cliff):
    shares = []
    result = study(AGENTS, cliff, runs=40, episodes=5, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    assert pickle.loads(pickle.dumps(result)).table() == result.table()
    assert result.about["results"][0]["learner"]["settings"]["alpha"] == 0.5


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"runs": 0}, "runs must be"),
        ({"runs": 10**12}, "runs must be"),
        ({"runs": 10**7, "episodes": 10**5, "keep": "episodes"}, 'Use keep="curves"'),
        ({"episodes": None}, "give a budget"),
        ({"episodes": 0}, "episodes must be"),
        ({"keep": "sumary"}, "Did you mean 'summary'"),
        ({"grid": {"alpah": [0.1]}}, "Did you mean 'alpha'"),
        ({"grid": {"alpha": 0.1}}, "list of values"),
        ({"grid": {"alpha": [0.1, 0.1]}}, "both be called"),
        ({"grid": {"alpha": [0.1, float("nan")]}}, "alpha must be"),
        ({"grid": {"alpha": range(200), "q0": range(200)}}, "limit"),
        ({"metrics": ["value-error"]}, "Did you mean 'value_error'"),
        ({"metrics": {"returns": len}}, "another name"),
        ({"metrics": {"m": len, "m_low": len}}, "another name"),
        ({"checkpoints": range(10**30)}, "number of checkpoints"),
        ({"grid": {"alpha": np.array(0.1)}}, "list of values"),
        ({"folder": ""}, "folder must"),
        ({"checkpoints": [3, 99]}, "a checkpoint must be"),
        ({"workers": 0}, "workers must be"),
        ({"executor": "cluster"}, "Dask Client"),
        ({"agents": {}}, "at least one agent"),
        ({"agents": QLearning}, "not the class"),
        ({"agents": {"q": "q-learning"}}, "an agent must be"),
        ({"agents": [Sarsa(), Sarsa(alpha=0.2)]}, "both be called"),
        ({"agents": TD0(policy=[0, 1])}, "an action for each state"),
        ({"env": "CliffWalk-v0"}, "gym.make"),
    ],
)
def test_bad_arguments_are_refused(cliff, changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        study(**{"agents": AGENTS, "env": cliff, "runs": 2, "episodes": 5} | changes)
