"""A rule says through its hooks what it has learned, and everything else takes it from there."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents import ACTIONS, STATES, table, variable

PHI = np.array([[1, s % 3 / 2, s // 3, s % 3 * (s // 3) / 2, s % 3 == 1, s == 4] for s in range(6)], float)


def small(**rules):
    return gym.make("GridWorld-v0", layout=["S..", "..G"], gamma=0.9, max_episode_steps=50, **rules)


class Critic(rl.PolicyAgent):
    theta = table(STATES, ACTIONS)
    w = table(STATES)

    def preferences(self, s):
        return self.theta[s]

    def state_value(self, s):
        return self.w[s]

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward + (0.0 if terminated else self.gamma * self.w[next_s]) - self.w[s]
        self.w[s] += 0.2 * delta
        gradient = -self.probabilities(s)
        gradient[a] += 1
        self.theta[s] += self.alpha * delta * gradient


class LinearQ(rl.Agent):
    w = table(ACTIONS, 6)

    def action_values(self, s):
        return self.w @ PHI[s]

    def learn(self, s, a, reward, next_s, terminated):
        target = reward + (0.0 if terminated else self.gamma * self.max_q(next_s))
        self.w[a] += self.alpha * (target - self.action_values(s)[a]) * PHI[s]


class OwnSoftmax(rl.Agent):
    theta = table(STATES, ACTIONS)

    def probabilities(self, s):
        e = np.exp(self.theta[s] + np.zeros_like(self.q[s]))
        return e / e.sum()

    def learn(self, s, a, reward, next_s, terminated):
        self.theta[s, a] += 0.01 * reward


def softmax(theta):
    return np.exp(theta) / np.exp(theta).sum(axis=-1, keepdims=True)


def start_value(env, policy):
    return rl.policy_value(env, policy)[0]


@pytest.mark.parametrize("rule", [Critic, OwnSoftmax])
def test_a_learned_policy_is_scored_and_played_as_the_stochastic_policy_that_it_is(rule):
    env = small()
    run = rl.train(rule(), env, episodes=20, debug=rule is OwnSoftmax)
    pi = softmax(run.table("theta"))
    assert run.q is None and run.policy.tolist() == pi.argmax(axis=1).tolist()
    np.testing.assert_allclose(run.probabilities, pi)
    assert rl.score(run).value == pytest.approx(start_value(env, pi))
    assert rl.score(run).value != pytest.approx(start_value(env, run.policy))
    assert (rl.evaluate(run, env, 20).lengths == rl.evaluate(pi, env, 20).lengths).all()
    assert not any("No value" in note for note in rl.diagnose(run, rl.score(run)))


def test_a_linear_learner_explores_and_is_scored_by_its_action_values():
    run = rl.train(LinearQ(alpha=0.2, epsilon=0.5), small(), episodes=400, score_every=200)
    np.testing.assert_allclose(run.q, PHI @ run.table("w").T)
    assert run.compiled and rl.score(run).is_optimal
    assert run.scores["value"][-1] == rl.score(run).value
    np.testing.assert_allclose(run.probabilities, rl.epsilon_greedy(run.q, 0.5))


@pytest.mark.parametrize("rule", [Critic, LinearQ])
def test_such_rules_are_compared_drawn_saved_and_resumed_with_no_further_code(rule, tmp_path):
    env = small()
    results = rl.study({"mine": rule()}, env, runs=2, episodes=30, metrics=["greedy_value"])["mine"]
    whole = rl.train(rule(), env, episodes=30, seed=1)
    assert results.measure("greedy_value")[1] == pytest.approx(rl.score(whole).value)
    rl.train(rule(), env, episodes=10, seed=1).save(tmp_path / "run.npz")
    resumed = rl.load(tmp_path / "run.npz").resume(episodes=20)
    assert rl.score(resumed) == rl.score(whole)
    assert rl.plot_grid(resumed).axes


@pytest.mark.slow
@pytest.mark.parametrize("rule", [Critic, LinearQ])
@pytest.mark.parametrize("show", ["values", "actions", "error"])
def test_such_rules_are_watched(rule, show, tmp_path):
    watched = rl.record(rule(), small(), tmp_path / "film.gif", episodes=10, frames=2, show=show)
    assert rl.score(watched) == rl.score(rl.train(rule(), small(), episodes=10))


def test_a_file_holds_what_the_hooks_said_so_the_class_is_not_needed(tmp_path):
    passing = type("Passing", (Critic,), {})
    run = rl.train(passing(), small(), episodes=10, debug=True)
    run.save(tmp_path / "run.npz")
    passing.__name__ = "Gone"
    loaded = rl.load(tmp_path / "run.npz")
    assert loaded.agent is None and rl.score(loaded) == rl.score(run)


def test_a_linear_predictor_is_scored_by_its_state_value():
    class LinearTD(rl.Predictor):
        w = table(6)

        def state_value(self, s):
            return PHI[s] @ self.w

        def learn(self, s, a, reward, next_s, terminated):
            future = 0.0 if terminated else self.state_value(next_s)
            self.w += self.alpha * (reward + self.gamma * future - self.state_value(s)) * PHI[s]

    run = rl.train(LinearTD(), small(), episodes=10, debug=True)
    errors = (PHI @ run.table("w") - rl.policy_value(small(), "uniform"))[:5]
    assert rl.score(run).value_error == pytest.approx(np.sqrt(np.mean(errors**2)))


class Hidden(rl.Predictor):
    factor: float = 1.0
    w = variable(1.0)

    def learn(self, s, a, reward, next_s, terminated):
        self.w *= self.factor


def test_a_rule_that_no_hook_reads_trains_but_has_no_score_or_picture(tmp_path):
    rl.train(Hidden(), small(), episodes=3, debug=True).save(tmp_path / "run.npz")
    run = rl.load(tmp_path / "run.npz")
    assert run.table("w") == 1 and rl.plot_curves(run).axes
    for asking in (rl.score, rl.plot_grid, lambda run: rl.evaluate(run, small())):
        with pytest.raises(rl.NoEstimatesError, match=r"only in w.*action_values.*state_value.*preferences"):
            asking(run)


def test_divergence_is_seen_through_the_hooks_and_without_them():
    class Runaway(LinearQ):
        def learn(self, s, a, reward, next_s, terminated):
            self.w[a] = 10 * self.w[a] + 1

    for rule in (Hidden(factor=1e10), Runaway()):
        with pytest.raises(rl.DivergenceError):
            rl.train(rule, small(), steps=200, debug=True)


def add_to(row, a):
    row[a] += 1


class ThroughAnAlias(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        row = self.q[s]
        row[a] += reward


class ThroughAHelper(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        add_to(self.q[s], a)


class ThroughItsParent(rl.QLearning):
    probabilities = OwnSoftmax.probabilities
    theta = table(STATES, ACTIONS)


class ThroughAPickedTable(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        picked = [self.q, self.theta][self.randint(2)]
        picked[s, a] += reward


class ThroughALoop(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        for values in (self.q, self.theta):
            values[s, a] += reward


class ThroughAView(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        flat, place = self.q.ravel(), s * self.n_actions + a
        flat[place] += reward


class ThroughNumPy(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        np.add(self.theta, reward, self.q)


class ThroughItsOwnUpdate(OwnSoftmax):
    def update(self, s, a, target):
        super().update(s, a, 2 * target)

    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward)


class ThroughOurTraces(rl.SarsaLambda):
    counts = table(STATES)

    def learn(self, s, a, reward, next_s, terminated):
        self.mark(s, a)
        self.spread(reward)


@pytest.mark.parametrize("rule", [rule for name, rule in vars().items() if name.startswith("Through")])
def test_a_rule_that_can_write_q_is_greedy_in_it_even_before_it_has(rule):
    run = rl.train(rule(), small(), steps=0, debug=True)
    assert run.q is not None and run.estimates.probabilities is None


class WithAnUpdateOfItsOwn(OwnSoftmax):
    def update(self, s, a, reward):
        self.theta[s, a] += 0.01 * reward

    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward)


class WithTheSizeOfQ(OwnSoftmax):
    def learn(self, s, a, reward, next_s, terminated):
        actions = self.q.shape[1]
        self.theta[s, a] += (reward - self.q[s].max()) / actions / len(self.q[s])


class WithOurEpisodes(rl.MonteCarlo):
    probabilities = OwnSoftmax.probabilities
    theta = table(STATES, ACTIONS)

    def end_episode(self, last_s, terminated):
        for t in range(self.t):
            self.theta[self.S[t], self.A[t]] += 0.01 * self.R[t + 1]


@pytest.mark.parametrize("rule", [WithAnUpdateOfItsOwn, WithTheSizeOfQ, WithOurEpisodes])
def test_a_rule_that_cannot_write_q_is_scored_by_its_probabilities(rule):
    run = rl.train(rule(), small(), episodes=3, debug=True)
    exact = rl.policy_value(small(), softmax(run.table("theta")))[0]
    assert run.q is None and rl.score(run).value == pytest.approx(exact)


def test_a_method_with_a_hooks_name_and_other_arguments_is_a_helper():
    class Mine(rl.Agent):
        def state_value(self, s, terminated):
            return 0.0 if terminated else self.max_q(s)

        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, reward + self.gamma * self.state_value(next_s, terminated))

    mine, ours = (rl.train(rule(), small(), episodes=5, debug=True) for rule in (Mine, rl.QLearning))
    assert (mine.q == ours.q).all()


def test_a_hook_that_an_inherited_method_calls_cannot_be_hidden():
    with pytest.raises(TypeError, match=r"action_values, which Sarsa\.learn calls"):
        type("Mine", (rl.Sarsa,), {"action_values": table(STATES, ACTIONS)})


@pytest.mark.parametrize(
    "name", ["pi", "softmax", "stream", "legal", "action_values", "state_value", "start_episode", "on_policy"]
)
def test_a_user_is_free_to_name_a_table(name):
    rule = type("Mine", (rl.QLearning,), {name: table(STATES, ACTIONS)})
    run = rl.train(rule(), small(), episodes=5, debug=True)
    assert (run.q == rl.train(rl.QLearning(), small(), episodes=5, debug=True).q).all()
    assert not run.table(name).any()


def test_a_student_meets_few_names():
    assert len([name for name in dir(rl.QLearning) if not name.startswith("_")]) <= 45


class Counting(rl.QLearning):
    starts = table(STATES, dtype=int)
    runs_begun = variable(0)

    def start_run(self):
        self.runs_begun += 1

    def start_episode(self, s):
        self.starts[s] += 1


@pytest.mark.parametrize("compiled", [True, False])
def test_the_start_hooks_are_called_once_each_also_across_a_resume(compiled):
    run = rl.train(Counting(), small(), steps=3, compiled=compiled).resume(episodes=4, compiled=compiled)
    assert run.table("runs_begun") == 1
    assert run.table("starts").tolist() == [run.episodes, 0, 0, 0, 0, 0]


def test_the_start_hooks_are_called_in_a_loop_by_hand_and_in_a_fit():
    moves = rl.collect("uniform", small(), episodes=3)
    assert rl.fit(Counting(), moves, small(), passes=2, debug=True).table("starts")[0] == 6
    learner = Counting().start(small(), debug=True)
    learner.learn(0, learner.act(0), 0.0, 1, False)
    assert (learner.table("runs_begun"), learner.table("starts")[0]) == (1, 1)


@pytest.mark.parametrize("name", ["begin_episode", "reset", "on_episode_start", "start_epsiode", "q_values"])
def test_a_method_that_looks_like_a_hook_and_is_never_called_is_refused(name):
    def method(self, s): ...

    method.__name__ = name
    with pytest.raises(TypeError, match=rf"nothing calls Mine.{name}. Did you mean (start_epis|action_val)"):
        rl.train(type("Mine", (rl.QLearning,), {name: method})(), small(), steps=1)


def test_each_call_of_probabilities_gives_an_array_of_its_own():
    class Holding(rl.QLearning):
        changed = variable(False)

        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, -1.0)
            here = self.probabilities(s)
            before = here[a]
            self.probabilities(5)
            self.changed = here[a] != before

    assert not rl.train(Holding(), small(), steps=1, debug=True).table("changed")


# ---- Schedules ----


class Noting(rl.QLearning):
    kappa: float = 0.0
    seen = table(12, 3)

    def act(self, s):
        self.seen[self.steps, 0] = self.epsilon
        return 0

    def learn(self, s, a, reward, next_s, terminated):
        self.seen[self.steps, 1], self.seen[self.steps, 2] = self.epsilon, self.kappa


@pytest.mark.parametrize("debug", [False, True])
def test_a_users_setting_follows_a_schedule_and_epsilon_is_the_number_in_force(debug):
    rule = Noting(epsilon=rl.Visits(), kappa=rl.Listed([3, -1, 2], unit="steps"))
    in_act, in_learn, kappa = rl.train(rule, small(), steps=12, debug=debug).table("seen").T
    assert in_act.tolist() == in_learn.tolist() == [1 / n for n in range(1, 13)]  # it stays in one state
    assert kappa.tolist() == [3, -1] + [2] * 10


def test_a_listed_schedule_is_checked_saved_and_resumed(tmp_path):
    agent = rl.QLearning(epsilon=rl.Listed(1 / k for k in range(1, 9)))
    rl.train(agent, small(), episodes=4, debug=True).save(tmp_path / "run.npz")
    resumed = rl.load(tmp_path / "run.npz").resume(episodes=1, debug=True)
    assert resumed.agent == agent and resumed.table("epsilon") == 1 / 6
    with pytest.raises(ValueError, match="each value of epsilon"):
        rl.QLearning(epsilon=rl.Listed([1, 2, 0.5]))


@pytest.mark.parametrize("name", ["gamma", "q0", "n"])
def test_what_must_stay_fixed_takes_no_schedule(name):
    with pytest.raises(TypeError, match=f"{name} cannot follow a schedule"):
        rl.NStepSarsa(**{name: rl.Linear(1, 1, over=2)})


# ---- The env that a run was trained on ----


def edited_lake():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    for row in env.unwrapped.P.values():
        for a in row:
            row[a] = [(p, s, 50 * reward, ends) for p, s, reward, ends in row[a]]
    return env


@pytest.mark.parametrize("make", [edited_lake, lambda: gym.make("FrozenLake-v1", map_name=None)])
def test_a_run_keeps_its_env_and_a_loaded_one_asks_for_an_env_that_its_id_does_not_give(make, tmp_path):
    env = make()
    run = rl.train(rl.QLearning(q0=50, gamma=0.9), env, episodes=20, debug=True)
    assert rl.score(run) == rl.score(run, env)
    assert run.world.layout == gridrl_envs.world_of(env).layout
    assert run.resume(episodes=1, debug=True).episodes == 21
    run.save(tmp_path / "run.npz")
    loaded = rl.load(tmp_path / "run.npz")
    for asking in (rl.score, rl.plot_grid, lambda run: run.resume(episodes=1), rl.replay):
        with pytest.raises(ValueError, match=r"pass the (env|grid world as env)"):
            asking(loaded)
    assert not [line for line in rl.plot_curves(loaded).axes[0].lines if "optimal" in line.get_label()]
    assert rl.score(loaded, env) == rl.score(run)


def test_the_curves_baseline_comes_from_the_env_that_was_trained_on():
    run = rl.train(rl.QLearning(), edited_lake(), episodes=5, debug=True)
    (line,) = (line for line in rl.plot_curves(run).axes[0].lines if "optimal" in line.get_label())
    assert line.get_ydata()[-1] == pytest.approx(50)


def test_a_wrapper_that_only_records_keeps_the_scores_and_sees_every_step():
    env = gym.wrappers.RecordEpisodeStatistics(small())
    run = rl.train(rl.QLearning(), env, episodes=5, debug=True)
    assert list(env.return_queue) == run.returns.tolist() and "recorded" in run.why_not_compiled
    assert rl.score(run) == rl.score(run, small())


def test_the_chances_of_a_rule_with_its_own_act_are_not_guessed():
    class Leftist(rl.QLearning):
        def act(self, s):
            return 3

    class Declared(Leftist):
        def probabilities(self, s):
            return np.array([0.0, 0.0, 0.0, 1.0])

    env = gym.make("CliffWalk-v0")
    with pytest.raises(rl.NoEstimatesError, match="Define probabilities"):
        print(rl.train(Leftist(), env, steps=5, debug=True).probabilities)
    assert (rl.train(Declared(), env, steps=5, debug=True).probabilities[:, 3] == 1).all()
