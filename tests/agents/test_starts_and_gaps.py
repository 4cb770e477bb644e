"""Starting from a table, going on in the same env, and what is never guessed."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs

Q = np.arange(8).reshape(2, 4) / 4


def corridor(**options):
    return gym.make("GridWorld-v0", layout=["SG"], **options)


@pytest.mark.parametrize(
    "text",
    [
        "0,0.25,0.5,0.75\n1,1.25,1.5,1.75\n",
        "\ufeffMy table\r\n\r\nup;right;down;left\r\n0;0,25;0,5;0,75;\r\n1;1,25;1,5;1,75;\r\n;;;;\r\n",
        ",0,1,2,3\n0,0,0.25,0.5,0.75\n1,1,1.25,1.5,1.75\n",  # as pandas writes it
        "State\ta\tb\tc\td\n1\t1\t1.25\t1.5\t1.75\n0\t0\t.25\t.5\t.75",
        "0.0e+00 2.5e-01 5e-01 7.5e-01\n1  1.25 1.5 1.75\n",  # as numpy.savetxt does
        "a,b,c,d,state\n(sum),(sum),(sum),(sum),\n1,1.25,1.5,1.75,1\n0,.25,.5,.75,0",
        "state,a,b,c,d\n(number),(sum),(sum),(sum),(sum)\n1,1,1.25,1.5,1.75\n0,0,.25,.5,.75",
    ],
)
def test_q0_from_a_csv_file_as_people_save_it(text, tmp_path):
    (tmp_path / "q.CSV").write_bytes(text.encode())
    np.testing.assert_array_equal(rl.QLearning(q0=tmp_path / "q.CSV").q0, Q)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("1,2\n3\n", "line 2 has 1 cells"),
        ("1,2\n3,x\n", "line 2 holds 'x'"),
        ("1,250;2\n", "thousands"),
        ("n/a,2\n3,4\n", "line 1 holds 'n/a'"),
        ("a,b\n(5),2\n3,4\n", "line 2 holds"),
    ],
)
def test_a_csv_file_that_is_not_clear_is_refused(text, says, tmp_path):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(ValueError, match=says):
        rl.QLearning(q0=tmp_path / "q.csv")


def test_a_table_starts_from_an_array_a_run_or_their_files(tmp_path):
    first = rl.train(rl.DoubleQLearning(q0=Q), corridor(), steps=0, debug=True)
    first.save(tmp_path / "run.npz")
    np.save(tmp_path / "q.npy", Q)
    for source in (first, tmp_path / "run.npz", str(tmp_path / "q.npy"), Q.tolist()):
        np.testing.assert_array_equal(rl.train(rl.Sarsa(q0=source), corridor(), steps=0, debug=True).q, Q)
    assert rl.train(rl.TD0(v0=first), corridor(), steps=0, debug=True).v.tolist() == [0.75, 0]
    with pytest.raises(ValueError, match="each value of q0"):
        rl.Sarsa(q0=Q * np.nan)


def test_a_fit_on_perfect_demonstrations_follows_them():
    env = gridrl_envs.make("CliffWalk-v0")
    run = rl.fit(
        rl.QLearning(alpha=1), rl.collect(rl.solve(env), env, episodes=1), env, passes=13, debug=True
    )
    assert rl.score(run).is_optimal and run.v[36] == -12 and rl.evaluate(run, env, 1).mean == -12
    assert run.resume(steps=200, debug=True).q[36].all()  # training on from there tries the other actions


def test_a_fit_also_chooses_among_what_a_resumed_run_tried(tmp_path):
    env = gym.make("GridWorld-v0", layout=["S.G"], rewards={"step": 0})
    rl.train(rl.QLearning(behaviour=[0, 0, 0]), env, steps=1, debug=True).save(tmp_path / "run.npz")
    moves = rl.Experience([0], [3], [-1.0], [0], [False])  # worse than action 0, whose value is still q0
    run = rl.fit(rl.QLearning(), moves, env, resume=rl.load(tmp_path / "run.npz"), debug=True)
    assert run.estimates.mask.tolist() == [[True, False, False, True], [True] * 4, [True] * 4]


class Spaces(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)


def test_a_fit_needs_only_the_spaces():
    assert (
        rl.fit(rl.QLearning(alpha=1), rl.Experience([0], [1], [4.0], [1], [True]), Spaces(), debug=True).q[
            0, 1
        ]
        == 4
    )


@pytest.mark.parametrize(
    ("reset", "says"),
    [
        (lambda self, seed=None, options=None: (0, {}), "step must return .*truncated"),
        (lambda self, seed=None, options=None: 0, r"reset must return \(observation, info\)"),
        (lambda self: 0, "reset takes seed and options"),
    ],
)
def test_an_env_for_the_old_gym_is_told_what_to_return(reset, says):
    old = type("Old", (Spaces,), {"reset": reset, "step": lambda self, action: (1, 1.0, True, {})})
    with pytest.raises(TypeError, match=says):
        rl.train(rl.QLearning(), old(), episodes=1, debug=True)
    with pytest.raises(TypeError, match=says):
        rl.evaluate([0, 0], old())


def test_resuming_refuses_a_wrapper_with_other_rewards(tmp_path):
    def scaled(by):
        return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: by * reward - 1)

    run = rl.train(rl.QLearning(), scaled(2), episodes=150, debug=True)
    assert (run.returns + run.lengths).any()  # it met the goal, the only place where the two differ
    run.save(tmp_path / "run.npz")
    for earlier in (run, rl.load(tmp_path / "run.npz")):
        assert earlier.resume(scaled(2), episodes=1, debug=True).episodes == 151
        with pytest.raises(
            ValueError, match=r"another env.*reward 2, where the run met state 15 and reward 1"
        ):
            earlier.resume(scaled(3), episodes=1, debug=True)


def test_a_changing_map_is_held_still_while_a_policy_is_tried():
    env = gridrl_envs.make("BlockingMaze-v0")
    for phase in (0, 1):
        best = rl.solve(env, phase=phase)
        assert not rl.evaluate(best, env, 200).cut_off.any()
    run = rl.train(rl.QLearning(q0=rl.solve(env), alpha=0), env, steps=900, debug=True)
    assert rl.score(run).is_optimal and not rl.evaluate(run, env).cut_off.any()


def test_predictions_error_counts_only_the_states_that_the_policy_visits():
    env = gridrl_envs.make("CliffWalk-v0")
    run = rl.train(rl.TD0(policy=rl.solve(env).policy, alpha=1), env, episodes=13, debug=True)
    assert rl.score(run).value_error == 0


def test_an_optimal_policy_that_loops_is_not_told_to_train_for_longer():
    env = gym.make("GridWorld-v0", layout=["S.G"], rewards={"step": 1, "goal": 0}, gamma=0.5)
    run = rl.train(rl.QLearning(q0=rl.solve(env)), env, episodes=1, debug=True)
    assert rl.score(run).loops and not any("loops" in note for note in rl.diagnose(run, rl.score(run)))


def wrapped(name):
    return gym.wrappers.TransformReward(gym.make(name), lambda reward: reward)


@pytest.mark.parametrize(
    "make", [lambda: wrapped("FourRooms-v0"), lambda: gym.make("FrozenLake-v1", map_name=None)]
)
def test_a_file_keeps_what_the_features_were_made_from(make, tmp_path):
    agent = rl.QLearning(
        features=rl.Fourier(2), alpha=0.01, temperature=0.1, w0=np.arange(36).reshape(4, 9) % 5
    )
    run = rl.train(agent, make(), steps=20, debug=True)
    run.save(tmp_path / "run.npz")
    chances = np.exp((run.q - run.q.max(axis=1, keepdims=True)) / 0.1)
    expected = chances / chances.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(rl.load(tmp_path / "run.npz").probabilities, expected, atol=1e-9)
    assert copy.deepcopy(run).resume(steps=1, debug=True).steps == 21


def test_a_run_that_met_only_some_masks_is_scored_under_all_of_them():
    env = gym.make("Gambler-v0")
    uniform = rl.score("uniform", env).value
    for agent in (rl.TD0(features=rl.Fourier(1)), rl.ActorCritic(alpha=0)):
        run = rl.train(agent, wrapped("Gambler-v0"), steps=20, debug=True)
        assert rl.score(run, env).value == pytest.approx(uniform)
        assert not run.probabilities[~run.mask].any()
    bold = rl.QLearning(q0=np.tile(np.arange(50.0), (101, 1)), alpha=0)
    run = rl.train(bold, wrapped("Gambler-v0"), steps=1, debug=True)
    assert rl.score(run, env).is_optimal


def test_a_policy_learned_without_masks_is_played_without_them():
    env = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))
    run = rl.train(rl.ActorCritic(), env, steps=0, masks=False, debug=True)
    assert rl.evaluate(run, env, 300, max_steps=1).mean == pytest.approx(-4, abs=0.7)  # a third cost 10


def test_a_run_is_scored_by_the_other_criterion():
    river = gym.make("RiverSwim-v0")
    predicted = rl.score(rl.train(rl.TD0(), river, steps=5, debug=True), criterion="average")
    assert predicted.value == pytest.approx(rl.score("uniform", river, criterion="average").value)
    run = rl.train(rl.DifferentialQLearning(), river, steps=5, debug=True)
    discounted = rl.score(run, criterion="discounted")
    assert discounted.value == pytest.approx(rl.score(run.policy, river).value)
    assert np.isfinite(discounted.value) and np.isnan(discounted.value_error)


def test_an_endless_task_at_gamma_1_is_scored_by_its_reward_per_step():
    # Action 0 pays 1 and action 1 pays 3, for ever.
    model = gridrl_envs.Model.from_arrays(np.ones((1, 2, 1)), np.array([[1.0, 3.0]]), start=0)
    env = gym.make("FiniteMDP-v0", model=model)
    exact = rl.score(np.array([0]), env, gamma=1)
    assert exact.average_reward and not exact.is_optimal
    assert (exact.value, exact.optimal_value) == pytest.approx((1, 3))
    assert rl.score(np.array([0]), env, gamma=1, criterion="discounted").value == np.inf
    run = rl.train(rl.QLearning(gamma=1, epsilon=1), env, steps=200, debug=True)
    assert rl.score(run).value == pytest.approx(3)


def test_a_solution_is_scored_on_the_map_that_it_is_for():
    env = gym.make("BlockingMaze-v0")
    later = rl.score(rl.solve(env, phase=1), env)
    assert later.is_optimal and later.value == pytest.approx(0.95**15)


def test_the_curve_of_a_set_of_levels_ends_at_its_score():
    env = gym.make("RandomMaze-v0", levels=2, size=5, max_episode_steps=30)
    run = rl.train(rl.QLearning(), env, episodes=2, score_every=1, debug=True)
    assert run.scores["value"][-1] == pytest.approx(rl.score(run).value) == -30


def test_the_time_limit_of_a_task_that_never_ends_is_no_fault():
    run = rl.train(rl.QLearning(), gym.make("RiverSwim-v0", max_episode_steps=10), episodes=3, debug=True)
    assert run.cut_off.all() and rl.diagnose(run) == []


def test_a_fit_goes_on_only_from_a_run_of_its_own_algorithm():
    rows, earlier = (
        rl.collect("uniform", corridor(), steps=5),
        rl.train(rl.TD0(), corridor(), steps=5, debug=True),
    )
    with pytest.raises(ValueError, match="a run of TD0"):
        rl.fit(rl.QLearning(), rows, corridor(), resume=earlier)


def test_default_step_sizes_follow_a_change_of_settings():
    training = rl.Training(rl.ActorCritic(), corridor(), debug=True)
    resumed = rl.train(rl.ActorCritic(lam=0.9), corridor(), steps=0, resume=training.snapshot(), debug=True)
    training.set(lam=0.9)
    assert training.table("alpha") == resumed.table("alpha") == pytest.approx(0.001)


def test_new_settings_take_effect_on_a_run_that_was_loaded_without_its_class(tmp_path):
    rule = type("Edited", (rl.QLearning,), {"__annotations__": {"dropped": float}, "dropped": 1.0})
    rl.train(rule(alpha=0.5), corridor(), steps=5, debug=True).save(tmp_path / "run.npz")
    edited = type("Edited", (rl.QLearning,), {})
    loaded = rl.load(tmp_path / "run.npz")
    assert loaded.agent is None
    assert rl.train(edited(alpha=0.2), corridor(), steps=1, resume=loaded, debug=True).table("alpha") == 0.2


def test_further_passes_of_a_fit_do_not_move_it_to_a_later_map():
    env = gym.make("BlockingMaze-v0")
    rows, first = rl.collect("uniform", env, steps=600), gridrl_envs.make(env.unwrapped.world.phase(0))
    with pytest.raises(ValueError, match="later map"):
        rl.fit(rl.QLearning(), rows, env, passes=2, debug=True)
    for run in (rl.fit(rl.QLearning(), rows, on, passes=n, debug=True) for on, n in ((env, 1), (first, 2))):
        assert rl.score(run).optimal_value == pytest.approx(0.95**9)
