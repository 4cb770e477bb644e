"""Starting from a table, going on in the same env, and what is never guessed."""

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
    ],
)
def test_q0_from_a_csv_file_as_people_save_it(text, tmp_path):
    (tmp_path / "q.CSV").write_bytes(text.encode())
    np.testing.assert_array_equal(rl.QLearning(q0=tmp_path / "q.CSV").q0, Q)


@pytest.mark.parametrize(
    ("text", "says"),
    [("1,2\n3\n", "line 2 has 1 cells"), ("1,2\n3,x\n", "line 2 holds 'x'"), ("1,250;2\n", "thousands")],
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
