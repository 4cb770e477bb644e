"""What is called at every step: `predict`, `on_step` and `Training.step`."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl

CLIFF = "CliffWalkTextbook-v0"
TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


@pytest.mark.parametrize(
    ("name", "options"), [(TAXI, {}), ("Blackjack-v1", {}), (CLIFF, {"observation": "xy"})]
)
def test_predict_gives_the_policy_for_one_observation_and_for_a_batch(name, options):
    run = rl.train(rl.QLearning(), gym.make(name, **options), steps=1500, debug=True)
    element, states = run.task.observations.elements, np.arange(len(run.q))
    assert [run.predict(element(s))[0] for s in states] == run.policy.tolist()
    assert run.predict(element(states))[0].tolist() == run.policy.tolist()


@pytest.mark.parametrize("debug", [False, True])
def test_on_step_may_advance_the_training_itself(debug):
    env, seen, shares = gym.make(CLIFF), [], []

    def on_step(training):
        seen.append(training.steps)
        if training.steps == 5:
            training.advance(episodes=1)

    run = rl.train(rl.QLearning(), env, episodes=3, on_step=on_step, progress=shares.append, debug=debug)
    assert seen == [1, 2, 3, 4, 5, *range(run.lengths[0] + 1, run.steps + 1)]
    assert shares == sorted(shares) and shares[-1] == 1
    np.testing.assert_array_equal(run.q, rl.train(rl.QLearning(), env, episodes=3, debug=debug).q)
