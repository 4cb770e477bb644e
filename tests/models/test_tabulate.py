import itertools
import pickle
import random
import secrets
import time
from collections import Counter, deque
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from hypothesis import given, settings
from hypothesis import strategies as st

from gridrl_agents import QLearning, evaluate, load, plot_grid, score, solve, train
from gridrl_agents.views import greedy_path
from gridrl_envs import Model, NoModelError, make, model_of, tabulate, time_limit_of, world_of
from gridrl_envs.tabulation.fingerprints import Fingerprinter
from gridrl_envs.tabulation.snapshots import Snapshot

TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"
RNG = np.random.default_rng(0)
lucky = False
slow = pytest.mark.slow


@pytest.fixture
def briefly(monkeypatch):
    """For the tests that are about the table, and not about how hard it is checked."""
    monkeypatch.setattr("gridrl_envs.tabulation.search.EXTRA_CALLS", 50)
    monkeypatch.setattr("gridrl_envs.tabulation.playing.SHORT_EPISODES", 20)
    monkeypatch.setattr("gridrl_envs.tabulation.playing.STEPS", 50)


class Hall(gym.Env):
    """Five cells, from 0 to the goal at 4. `move(env, action)` gives the step, and `pay(env)` the reward."""

    def __init__(self, move=None, pay=None, begin=None):
        self.observation_space, self.action_space = spaces.Discrete(5), spaces.Discrete(2)
        self.move, self.pay = move or (lambda env, action: 2 * action - 1), pay or (lambda env: -1)
        self.begin = begin or (lambda env: None)
        self.episodes, self.log = 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.episodes = 0, 0, self.episodes + 1
        self.begin(self)
        return self.x, {}

    def step(self, action):
        self.t += 1
        self.x = min(max(self.x + int(self.move(self, action)), 0), 4)
        return self.x, self.pay(self), self.x == 4, False, {}


def slipping(slips):
    return Hall(lambda env, action: 0 if slips(env) else 2 * action - 1)


def swallowing(env):
    try:
        return env.np_random.normal() > 3
    except Exception:
        return False


def shuffled(env):
    cards = [0, 1, 2, 3]
    env.np_random.shuffle(cards)
    return cards[2] == 0


def drawn_again(env):
    while (face := env.np_random.integers(5)) == 4:
        pass
    return face == 0


@pytest.mark.parametrize(
    "slips",
    [
        lambda env: env.np_random.random() < 0.25,
        lambda env: np.float64(3) <= env.np_random.uniform(0, 4),
        lambda env: 0.5 < 1 - 2 * env.np_random.random() <= 1,
        lambda env: (env.np_random.random(2) < 0.5).all(),
        lambda env: env.np_random.integers(1, 4, endpoint=True) == 4,
        lambda env: env.np_random.integers([0, 5], [2, 7]).sum() == 5,
        lambda env: env.np_random.choice(["slip", "never", "go"], p=[0.25, 0, 0.75]) == "slip",
        lambda env: 0 not in env.np_random.choice(4, size=3, replace=False),
        lambda env: env.np_random.permutation(4)[1] == 3,
        lambda env: env.action_space.sample() + env.action_space.sample() == 2,
        shuffled,
        drawn_again,
    ],
)
def test_each_kind_of_draw_is_followed(slips, briefly):
    model = model_of(tabulate(TimeLimit(slipping(slips), 20)))
    assert sorted(model.P[3][1]) == [(pytest.approx(0.25), 3, -1, False), (pytest.approx(0.75), 4, -1, True)]


def remembering(env):
    """Pays at the goal only after a rare event, which no play would meet."""
    env.lucky = env.lucky or (env.x == 1 and env.np_random.random() < 1e-9)
    return env.x == 4 and env.lucky


def remembering_in_a_global(env):
    global lucky
    lucky = env.t > 1 and (lucky or (env.x == 1 and env.np_random.random() < 1e-9))
    return env.x == 4 and lucky


class Pushed(gym.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        return state, reward - 5 * truncated, terminated, truncated, info


class Seeded(gym.Wrapper):
    def reset(self, **_):
        return self.env.reset(seed=3)


class Cut(gym.Wrapper):
    def step(self, action):
        state, reward, terminated, _, info = self.env.step(action)
        return state, reward, terminated, state == 3, info


def counting():
    calls = itertools.count()
    return lambda env: next(calls) > 50


def unfair(env):
    draw = env.np_random.random()
    return draw < (0.9 if isinstance(draw, float) else 0.1)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Hall(pay=lambda env: env.np_random.normal()), r"line \d+ of test_tabulate.py.*np_random.normal"),
        (Hall(pay=lambda env: env.np_random.random()), "very value"),
        (slipping(lambda env: int(env.np_random.random() * 3)), "very value"),
        (slipping(lambda env: env.np_random.random() < env.np_random.random()), "very value"),
        (slipping(lambda env: env.np_random.integers(10**9) == 0), "too many ways"),
        (slipping(swallowing), "np_random.normal"),
        (
            slipping(lambda env: env.x == 3 and random.random() < 1e-9),
            r"random.random\(\) < 1e-9.*self.np_random",
        ),
        (slipping(lambda env: np.random.rand() < 1e-9), r"np.random.rand\(\)"),  # noqa: NPY002
        (slipping(lambda env: RNG.random() < 1e-9), r"RNG.random\(\)"),
        (slipping(lambda env: np.random.default_rng().random() < 1e-9), "default_rng"),
        (slipping(lambda env: secrets.randbelow(10**9) == 0), "secrets"),
        (Seeded(slipping(lambda env: env.np_random.random() < 0.2)), "seeded only by reset"),
        (Seeded(make("FourByThree-v0")), "seeded only by reset"),
        (
            Hall(pay=lambda env: env.u < 0.5, begin=lambda env: setattr(env, "u", env.np_random.random())),
            "earlier",
        ),
        (Hall(pay=remembering, begin=lambda env: setattr(env, "lucky", False)), "state 3.*Hall.lucky"),
        (Hall(pay=remembering_in_a_global), "state 3.*lucky"),
        (Hall(pay=lambda env: -env.t), "hidden state: action . in state 0.*Hall.t"),
        (Hall(pay=lambda env: env.t == 990), "hidden state"),
        pytest.param(TimeLimit(Hall(pay=lambda env: env.t > 2500), 3000), "hidden state", marks=slow),
        (slipping(lambda env: env.np_random.random() < (0.2 if env.t < 900 else 0.2001)), "hidden state"),
        pytest.param(Hall(pay=lambda env: env.episodes > 900), "hidden state", marks=slow),
        (Hall(pay=lambda env: time.perf_counter_ns()), "hidden state|reward"),
        (slipping(counting()), "hidden state"),
        pytest.param(slipping(unfair), "times in", marks=slow),
        (Pushed(TimeLimit(Hall(), 500)), "hidden state"),
        (Cut(Hall()), "truncates some episodes"),
        (Hall(pay=lambda env: 1 / (3 - env.x)), "action 1 in state 2 raised ZeroDivisionError"),
        (gym.wrappers.NormalizeReward(gym.make("CliffWalking-v1")), "hidden state"),
        (gym.wrappers.StickyAction(make("CliffWalk-v0"), 0.25), "hidden state"),
        (TransformReward(make("BlockingMaze-v0"), float), "changes with time"),
        (gym.wrappers.ClipReward(make("Bandit-v0"), 0, 1), "very value"),
        pytest.param(gym.make(TAXI, fickle_passenger=True), "hidden state", marks=slow),
        pytest.param(gym.make("Blackjack-v1"), "too many ways|hidden state", marks=slow),
    ],
)
def test_an_env_that_has_no_table_is_refused(env, message):
    before = dict(vars(env.unwrapped))
    with pytest.raises(NoModelError, match=message):
        tabulate(env)
    assert vars(env.unwrapped).keys() == before.keys()
    assert all(vars(env.unwrapped)[name] is value for name, value in before.items())


def test_only_behaviour_counts_and_the_env_is_left_as_it_was(briefly):
    def pay(env):
        env.log.append({"t": env.t, "tick": next(env.ticks)})
        env.visits[env.x] += 1
        return -1

    env, twin = (Hall(lambda env, a: env.rng.random() < 0.5, pay) for _ in range(2))
    for each in (env, twin):
        each.visits, each.ticks, each.rng = np.zeros(20_000), itertools.count(), np.random.default_rng(5)
        each.reset(seed=1)
        each.step(1)
    assert solve(tabulate(TimeLimit(env, 30), gamma=1)).start_value == pytest.approx(-8)
    assert [env.step(1) for _ in range(9)] == [twin.step(1) for _ in range(9)]
    assert (env.log, env.visits.sum(), env.np_random.random()) == (twin.log, 10, twin.np_random.random())


class KeyAndDoor(gym.Env, EzPickle):
    """The key is at 0 and the door at 3. It truncates by itself, and walking into a wall is illegal."""

    def __init__(self):
        EzPickle.__init__(self)
        self.observation_space = spaces.Dict(
            place=spaces.Box(-1, 3, (1,), int), key=spaces.Box(0, 1, (), np.int8)
        )
        self.action_space = spaces.Discrete(2, start=5)

    def seen(self):
        mask = np.array([self.place[0] > -1, self.place[0] < 2 or self.key], np.int8)
        return {"place": self.place.copy(), "key": np.array(self.key, np.int8)}, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.key, self.t = self.np_random.integers(1, 3, size=1), False, 0
        return self.seen()

    def step(self, action):
        assert self.seen()[1]["action_mask"][action - 5]
        self.place += 1 if action == 6 else -1
        self.key, self.t = self.key or self.place[0] == 0, self.t + 1
        observation, info = self.seen()
        return observation, -1.0, bool(self.place[0] == 3), self.t >= 25, info


def test_what_is_learned_on_the_table_acts_in_the_original(tmp_path, briefly):
    exact = tabulate(KeyAndDoor(), gamma=1)
    model = model_of(exact)
    assert (exact.observation_space, exact.action_space) == (
        KeyAndDoor().observation_space,
        KeyAndDoor().action_space,
    )
    assert (time_limit_of(exact), model.axes, solve(exact).v[model.index((2, 0))]) == (
        25,
        ("place", "key"),
        -5,
    )
    run = train(QLearning(alpha=1), exact, episodes=100)
    run.save(tmp_path / "run.npz")
    assert run.compiled
    assert score(load(tmp_path / "run.npz"), exact).optimal_value == -4.5
    assert set(evaluate(run, KeyAndDoor(), episodes=20).returns) == {-4, -5}
    again = pickle.loads(pickle.dumps(exact))
    observation, _ = again.reset(options={"start": model.index((2, 0))})
    assert observation in exact.observation_space
    with pytest.raises(ValueError, match="masks=False"):
        again.step(6)
    with pytest.raises(NoModelError, match="masks=False"):
        solve(exact, masks=False)
    assert again.step(5)[0]["place"].tolist() == [1]


def test_a_state_that_the_observation_hides(briefly):
    def hidden():
        return gym.wrappers.TransformObservation(
            KeyAndDoor(), lambda seen: seen["place"] / 2, spaces.Box(-1, 2, (1,))
        )

    with pytest.raises(TypeError, match="pass state="):
        tabulate(hidden())
    with pytest.raises(NoModelError, match=r"hidden state.*KeyAndDoor\.key"):
        tabulate(hidden(), lambda env: env.unwrapped.place[0])
    exact = tabulate(hidden(), lambda env: (*env.unwrapped.place, env.unwrapped.key))
    assert model_of(exact).states[:3] == ((-1, True), (0, True), (1, False))
    run = train(QLearning(alpha=1), exact, episodes=100)
    assert set(evaluate(run, exact.unwrapped.numbered(hidden()), episodes=20).returns) == {-4, -5}
    with pytest.raises(NoModelError, match="over 50 states"):
        tabulate(Hall(), lambda env: (env.x, env.t), max_states=50)


def test_ever_new_names_do_not_keep_the_search_going(briefly):
    env = Hall(pay=lambda env: setattr(env, "notes", {f"step {env.t}": 1}) or -1)
    assert solve(tabulate(env, gamma=1)).start_value == -4


def test_time_in_the_state_makes_a_clock_finite(briefly):
    exact = tabulate(
        TimeLimit(Hall(pay=lambda env: -env.t), 6), lambda env: (env.unwrapped.x, env.unwrapped.t), gamma=1
    )
    assert solve(exact).start_value == -10


@dataclass(slots=True)
class Lamp:
    lit: bool = False


class Fixed(dict):
    def clear(self):
        raise TypeError("read-only")

    def values(self):
        yield from super().values()


@pytest.mark.parametrize(
    ("make_store", "switch", "read"),
    [
        (Lamp, lambda lamp, lit: setattr(lamp, "lit", lit), lambda lamp: lamp.lit),
        (lambda: deque([False], 1), deque.append, lambda queue: queue[0]),
        (set, lambda held, lit: held.add(1) if lit else held.clear(), bool),
        (Counter, lambda counts, lit: counts.__setitem__("lit", lit), lambda counts: counts["lit"]),
        (
            lambda: [[0] * 50 for _ in range(50)],
            lambda rows, lit: rows[7].__setitem__(7, lit),
            lambda rows: rows[7][7],
        ),
    ],
)
def test_state_may_be_kept_in_any_container(make_store, switch, read, briefly):
    store = make_store()  # only the closures below hold it

    def move(env, action):
        if action == 0:
            switch(store, not read(store))
        return action

    env = Hall(move, lambda env: env.prices[bool(read(store))], lambda env: switch(store, False))
    env.prices = Fixed({False: -3, True: -1})
    exact = tabulate(TimeLimit(env, 30), lambda _: (env.x, bool(read(store))), gamma=1)
    assert (solve(exact).start_value, bool(read(store))) == (-5, False)


def test_a_large_attribute_may_turn_out_to_change(briefly):
    def move(env, action):
        env.cells[7, 7] ^= action == 0
        return action

    env = Hall(move, lambda env: 2 * env.cells[7, 7] - 3, lambda env: env.cells.fill(0))
    env.cells = np.zeros((200, 200), int)
    exact = tabulate(TimeLimit(env, 30), lambda _: (env.x, env.cells[7, 7]), gamma=1)
    assert (solve(exact).start_value, env.cells.any()) == (-5, False)


def test_a_map_that_each_reset_builds_is_not_read_again_at_every_step(briefly):
    reads, steps = itertools.count(), itertools.count()

    class Wall(int):
        def __repr__(self):
            return str(0 * next(reads))

    def move(env, action):
        return 2 * action - 1 + 0 * next(steps)

    env = Hall(move, begin=lambda env: setattr(env, "walls", {(0, 0): Wall(), **dict.fromkeys(range(100))}))
    assert solve(tabulate(TimeLimit(env, 30), gamma=1)).start_value == -4
    assert next(reads) < next(steps) / 5


@pytest.mark.parametrize("make_cells", [lambda: [0] * 100, lambda: dict.fromkeys(range(100), 0)])
def test_hidden_state_in_one_of_many_cells_is_found_by_the_search(make_cells, briefly):
    def move(env, action):
        env.cells[70] += env.x == 3 and action == 0
        return 2 * action - 1

    env = Hall(move, lambda env: -1 - (env.cells[70] > 1), lambda env: setattr(env, "cells", make_cells()))
    with pytest.raises(NoModelError, match=r"differ in .*Hall\.cells"):
        tabulate(TimeLimit(env, 30))


def test_bounds_in_float32_give_exact_chances(briefly):
    env = slipping(lambda env: env.np_random.uniform(np.float32(0), np.float32(3)) < 1)
    assert solve(tabulate(env, gamma=1)).start_value == pytest.approx(-6, abs=1e-10)


def test_a_change_inside_a_key_changes_the_fingerprint():
    lamps, fingerprinter = {Hall(): number for number in range(60)}, Fingerprinter(())
    [before] = {fingerprinter.of([("lamps", lamps)])["lamps"] for _ in range(3)}
    next(iter(lamps)).episodes += 1
    assert fingerprinter.of([("lamps", lamps)])["lamps"] != before


def test_a_long_list_may_keep_a_draw(briefly):
    def slips(env):
        env.draws[0] = env.np_random.random()
        return env.draws[0] < 0.5

    env = slipping(slips)
    env.draws = [0.0] * 100
    assert solve(tabulate(env, gamma=1)).start_value == pytest.approx(-8)


def test_what_a_world_has_cached_in_play_is_not_watched(briefly, monkeypatch):
    env = TransformReward(make("GridWorld-v0", layout=["S" + "." * 148 + "G"], slip=0.1), float)
    first = model_of(tabulate(env))
    monkeypatch.setattr(Snapshot, "is_current", lambda _: pytest.fail("a cache was compared"))
    assert model_of(tabulate(env)).agrees_with(first)


def test_a_short_time_limit_leaves_the_table_whole(briefly):
    exact = tabulate(TimeLimit(Hall(), 2), gamma=1)
    assert (solve(exact).start_value, time_limit_of(exact)) == (-4, 2)


class Shaped(gym.Wrapper):
    @staticmethod
    def potential(s):
        return -(abs(11 - s % 12) + abs(3 - s // 12))

    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        return self.last, info

    def step(self, action):
        s, reward, terminated, truncated, info = self.env.step(action)
        reward += self.potential(s) - self.potential(self.last)
        self.last = s
        return s, reward, terminated, truncated, info


def test_shaping_shifts_the_values_by_the_potential(briefly):
    cliff = make("CliffWalkTextbook-v0", slip=0.1)
    exact = tabulate(Shaped(cliff))
    states = np.flatnonzero(model_of(cliff).reachable)
    assert solve(exact).v[states] == pytest.approx(solve(cliff).v[states] - Shaped.potential(states))
    assert world_of(exact).layout == world_of(cliff).layout
    assert plot_grid(solve(exact)).axes


def test_a_wrapper_may_look_at_the_env_that_it_wraps(briefly):
    grid = make("GridWorld-v0", layout=["S.", ".G"], observation="xy", max_episode_steps=20)
    exact = tabulate(TransformReward(grid, lambda reward: -grid.unwrapped.s))
    assert model_of(exact).P[0][2] == [(1, 2, -2, False)]
    exact.reset(seed=0)
    assert exact.step(2)[0].tolist() == [0, 1]
    check_env(exact.unwrapped, skip_render_check=True)


def test_a_wrapper_may_change_the_positions_that_are_observed(briefly):
    grid = make("GridWorld-v0", layout=["S..", "..G"], observation="xy", max_episode_steps=20)
    exact = tabulate(TransformObservation(grid, lambda xy: np.array([2 - xy[0], xy[1]]), None))
    assert exact.reset(seed=0)[0].tolist() == [2, 0]
    assert score(lambda xy: 1 if xy[0] > 0 else 2, exact).value == -2


@pytest.mark.parametrize(
    ("space", "show", "read"),
    [
        (spaces.Discrete(5, start=10), lambda x: x + 10, lambda seen: seen - 10),
        (spaces.Dict(x=spaces.Discrete(5)), lambda x: {"x": x}, lambda seen: seen["x"]),
    ],
)
def test_a_function_is_scored_on_the_observations_of_the_original(space, show, read, briefly):
    exact = tabulate(TransformObservation(TimeLimit(Hall(), 20), show, space), gamma=0.5)
    rightwards = score(lambda seen: int(read(seen) >= 0), exact)
    assert rightwards.value == pytest.approx(-1 - 0.5 - 0.25 - 0.125)


def test_the_greedy_path_on_a_table_follows_no_slip(briefly):
    lake = gym.make("FrozenLake-v1", desc=["SF", "HG"], max_episode_steps=20)
    exact = tabulate(TransformReward(lake, lambda reward: 2 * reward))
    right, down = 2, 1
    assert greedy_path([right, down, 0, 0], exact) == [0, 1, 3]


def test_our_noise_is_kept_under_a_linear_wrapper(briefly):
    bandit = make("Bandit-v0", arms=2)
    model = model_of(tabulate(TransformReward(bandit, lambda reward: 1 - 2 * reward)))
    assert (model.reward, model.noise) == (pytest.approx(1 - 2 * model_of(bandit).reward), pytest.approx(2))
    assert model_of(tabulate(bandit)) is model_of(bandit)


@pytest.mark.parametrize(
    "env",
    [
        gym.make("FrozenLake8x8-v1"),
        pytest.param(gym.make("CliffWalkingSlippery-v1"), marks=slow),
        pytest.param(gym.make(TAXI, is_rainy=True), marks=slow),
    ],
)
def test_toy_text_envs_give_their_own_tables(env, briefly):
    exact = tabulate(gym.wrappers.RecordEpisodeStatistics(env), masks=False)
    assert model_of(exact).agrees_with(model_of(env, masks=False))


class Sampled(gym.Env):
    def __init__(self, transitions, rewards, start):
        self.transitions, self.rewards, self.start = transitions, rewards, start
        self.observation_space, self.action_space = map(spaces.Discrete, transitions.shape[:2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.np_random.choice(len(self.start), p=self.start)
        return self.s, {}

    def step(self, action):
        s, draw = self.s, self.np_random.random()
        for self.s, chance in enumerate(self.transitions[s, action]):  # noqa: B020
            draw -= chance
            if draw < 0:
                break
        return self.s, self.rewards[s, action, self.s], self.s == 0, False, {}


@slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(2, 6), st.integers(1, 3), st.integers(0, 10**6))
def test_a_random_env_gives_the_model_of_its_arrays(states, actions, seed):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 0.3), (states, actions))
    rewards, start = rng.normal(size=transitions.shape), np.append(0, rng.dirichlet(np.ones(states - 1)))
    exact = tabulate(TimeLimit(Sampled(transitions, rewards, start), 50))
    assert model_of(exact).agrees_with(Model.from_arrays(transitions, rewards, start, terminal=[0]))
