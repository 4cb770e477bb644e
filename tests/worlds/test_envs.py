import copy
import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gridrl_envs import EnvState, GridEnv, Model, ModelEnv, World, sampling


@st.composite
def worlds(draw):
    width, height = draw(st.integers(2, 4)), draw(st.integers(2, 4))
    cells = draw(st.lists(st.sampled_from("....S#CX~"), min_size=width * height, max_size=width * height))
    cells[0], cells[-1] = "S", "G"
    wind = draw(st.lists(st.sampled_from([0, 0, 0, 1, -1]), min_size=width, max_size=width))
    rules = {
        "slip": draw(st.sampled_from([0, 0.3, 1])),
        "actions": draw(st.sampled_from([4, 5, 8, 9])),
        "fall": draw(st.sampled_from(["end", "restart"])),
        "continuing": draw(st.booleans()),
        "random_wind": any(wind) and draw(st.booleans()),
        "tiles": {"~": {"slip": draw(st.sampled_from([0, 0.5, 1])), "reward": 2}},
    }
    try:
        return World(np.reshape(cells, (height, width)), wind=wind, **rules)
    except ValueError as error:
        assert "cannot be reached" in str(error)
        assume(False)


@st.composite
def noisy_models(draw):
    generator = np.random.default_rng(draw(st.integers(0, 1000)))
    transitions = generator.random((4, 2, 4)) * (generator.random((4, 2, 4)) < 0.4) + 0.1 * np.eye(4)[:, None]
    transitions /= transitions.sum(axis=2, keepdims=True)
    noise = generator.integers(3, size=(4, 2))
    return Model.from_arrays(
        transitions, generator.random((4, 2, 4)), [0.2, 0.8, 0, 0], terminal=[3], noise=noise
    )


def first_beyond(chances, u):
    return sum(u >= total for total in itertools.accumulate(chances[:-1]))


@settings(max_examples=40)
@given(st.one_of(worlds().map(GridEnv), noisy_models().map(ModelEnv)), st.integers(0, sampling.MAX_SEED))
def test_draws_exactly_as_sampling_says(env, seed):
    model, stream = env.model, sampling.new_stream(seed, sampling.FOR_ENV)

    def draw():
        nonlocal stream
        stream = sampling.advance(stream)
        return sampling.uniform(stream)

    def start():
        starts = model.start_states
        return starts[first_beyond(model.start[starts], draw())] if len(starts) > 1 else starts[0]

    state = start()
    assert env.reset(seed=seed)[0] == state
    for action in np.random.default_rng(0).integers(model.n_actions, size=600).tolist():
        first, end = model.offsets[state * model.n_actions + action :][:2]
        i = first + first_beyond(model.prob[first:end], draw()) if end - first > 1 else first
        state, reward = model.next_state[i], model.reward[i]
        if model.noise is not None and model.noise[i]:
            reward += model.noise[i] * sampling.normal(draw(), draw())
        assert env.step(action) == (state, reward, model.terminated[i], False, {})
        if model.terminated[i]:
            state = start()
            assert env.reset()[0] == state
    assert env.get_state() == (state, stream, 600)


@settings(max_examples=25)
@given(worlds(), st.data())
def test_sampled_steps_agree_with_the_table(world, data):
    env, trials = GridEnv(world), 2000
    state = data.draw(st.sampled_from(env.start_choices.tolist()))
    action = data.draw(st.integers(0, len(world.actions) - 1))
    env.reset(seed=0)
    seen = []
    for _ in range(trials):
        env.s = state
        seen.append(env.step(action)[:3])
    listed = env.P[state][action]
    assert set(seen) <= {outcome[1:] for outcome in listed}
    for outcome in listed:
        chance = sum(other[0] for other in listed if other[1:] == outcome[1:])
        assert seen.count(outcome[1:]) / trials == pytest.approx(chance, abs=0.05)


@settings(max_examples=30)
@given(worlds())
def test_mirroring_a_map_mirrors_its_dynamics(world):
    mirror = world.replace(layout=[row[::-1] for row in world.layout], wind=world.wind[::-1])
    twin = np.arange(world.cells.size).reshape(world.cells.shape)[:, ::-1].ravel()
    for s, a in np.ndindex(world.cells.size, len(world.moves)):
        dx, dy = world.moves[a]
        expected = [(p, twin[next_s], r, ends) for p, next_s, r, ends in world.model.P[s][a]]
        assert sorted(mirror.model.P[twin[s]][world.moves.index((-dx, dy))]) == sorted(expected)


@pytest.mark.parametrize("layout", [["S..", "..G"], ["S...G"], list("S...G")])
def test_index_position_and_pictures_agree(layout):
    world = World(layout, continuing=True)
    envs = {kind: GridEnv(world, kind) for kind in ("index", "xy", "onehot", "image")}
    images = []
    for y, x in np.ndindex(world.height, world.width):
        seen = {kind: env.reset(options={"start": [x, y]})[0] for kind, env in envs.items()}
        assert all(seen[kind] in env.observation_space for kind, env in envs.items())
        assert seen["index"] == y * world.width + x == seen["onehot"].argmax()
        assert (seen["xy"].tolist(), seen["onehot"].sum(), seen["onehot"].dtype) == ([x, y], 1, np.float32)
        images.append(seen["image"])
    for state, image in enumerate(images):
        rows, columns = np.nonzero((image != np.median(images, axis=0)).any(axis=2))
        cell = set(
            zip(rows * world.height // image.shape[0], columns * world.width // image.shape[1], strict=True)
        )
        assert cell == {divmod(state, world.width)}


def test_step_gives_plain_types_and_takes_numpy_actions():
    env = gym.make("FourByThree-v0")
    env.reset(seed=np.int64(1).item())
    for action in (0, np.int64(1), np.uint8(2), np.array(3)):
        assert [type(part) for part in env.step(action)] == [int, float, bool, bool, dict]


@pytest.mark.parametrize("action", [-1, -4, 4, 10**30, 1.0, "up", None, [0], np.array([0]), slice(1)])
def test_a_bad_action_is_named_and_changes_nothing(action):
    env = GridEnv(World(["S.", ".G"]))
    env.reset(seed=0)
    for _ in range(2):  # before and after the state's outcomes are listed
        before = env.get_state()
        with pytest.raises(ValueError, match="action must be a whole number from 0 to 3"):
            env.step(action)
        assert env.get_state() == before
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [1, 3]}, "cliff"),
        ({"start": 47}, "goal"),
        ({"start": [12, 0]}, "off the map"),
        ({"start": -1}, "start"),
        ({"start": [0.5, 0]}, "start"),
        ({"strat": 0}, "Did you mean 'start'"),
    ],
)
def test_a_bad_start_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make("CliffWalkTextbook-v0").reset(options=options)


def test_a_chosen_start_draws_nothing():
    env = gym.make("CornerGrid-v0").unwrapped
    env.reset(seed=3, options={"start": [1, 2]})
    assert env.get_state() == EnvState(9, sampling.new_stream(3, sampling.FOR_ENV), 0)


def test_the_map_changes_across_episodes_until_a_seeded_reset():
    env = GridEnv(World("S.G", changes=[{"step": 3, "layout": "GS."}]), render_mode="ansi")
    for _ in range(2):
        assert env.reset(seed=0)[0] == 0
        assert [env.step(1)[2], env.step(1)[2], env.reset()[0], env.step(1)[0]] == [False, True, 0, 1]
        assert env.P[1][3] == [(1, 0, 0, True)]
        assert (env.step(1)[:3], env.reset()[0]) == ((2, -1, False), 1)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_rendered_env_is_copied_and_restored(clone):
    env = gym.make("BlockingMaze-v0", slip=0.5, render_mode="rgb_array").unwrapped
    env.reset(seed=2**70)
    env.set_state(env.get_state()._replace(clock=990))
    env.step(0)
    frame, saved, twin = env.render(), env.get_state(), clone(env)
    assert (twin.render() == frame).all()
    twin.close()
    path = [env.step(step % 4) for step in range(50)]
    assert path == [twin.step(step % 4) for step in range(50)]
    assert (env.render() == clone(env).render()).all()
    env.set_state(saved)
    assert path == [env.step(step % 4) for step in range(50)]


def test_a_seed_for_each_episode_lets_the_map_change():
    env = GridEnv(World("S.G", changes=[{"step": 3, "layout": "GS."}]))
    starts = []
    for seed in (5, 6, 7, 7, 8, 9, None, 10):  # the same seed again, or one after none, begins a new run
        starts.append(env.reset(seed=seed, options={"minari_autoseed": False})[0])
        env.step(0), env.step(0)
    assert starts == [0, 0, 1, 0, 0, 1, 1, 0]


def test_a_held_map_stays_and_the_env_is_put_back():
    env = GridEnv(World("S.G", slip=0.5, changes=[{"step": 3, "layout": "GS."}]), "image")
    env.reset(seed=0), env.step(1)
    twin = copy.deepcopy(env)
    for clock, start in ((None, 0), (2, 0), (3, 1)):
        with env.held(clock):
            for seed in (1, 1, None):
                env.reset(seed=seed)
                assert env.s == start
                [env.step(0) for _ in range(5)]
    with pytest.raises(KeyError), env.held(3):
        raise KeyError
    assert (env.get_state(), env.world) == (twin.get_state(), twin.world)
    assert all(np.array_equal(env.step(step % 4)[0], twin.step(step % 4)[0]) for step in range(9))
    assert env.np_random.random() == twin.np_random.random()


def test_an_assigned_generator_decides_what_happens():
    env = gym.make("FourRooms-v0", slip=0.5)
    env.reset(seed=0), env.step(1)

    def path(seed):
        twin = copy.deepcopy(env)
        twin.np_random = np.random.default_rng(seed)
        return tuple(twin.step(1 + step % 2)[0] for step in range(30))

    assert path(0) == path(0)
    assert len({path(seed) for seed in range(20)}) == 20


def test_unseeded_envs_differ():
    assert len({GridEnv(World("SG")).get_state().stream for _ in range(5)}) == 5


@pytest.mark.parametrize("n", [60, 300])  # the larger has too many outcomes for the env to keep as lists
def test_a_dense_model_is_sampled_by_its_running_sums_whatever_its_size(n):
    rng = np.random.default_rng(0)
    chances = rng.random((n, 2, n)) * (rng.random((n, 2, n)) < rng.random((n, 2, 1)))
    chances[:, :, 0] += 0.01
    model = Model.from_arrays(chances / chances.sum(axis=2, keepdims=True), rng.random((n, 2)), [1 / n] * n)
    env, copies = ModelEnv(model), gym.make_vec("FiniteMDP-v0", 1, model=model)
    stream = sampling.advance(sampling.new_stream(3, sampling.FOR_ENV))
    state = first_beyond(model.start, sampling.uniform(stream))
    assert env.reset(seed=3)[0] == copies.reset(seed=3)[0][0] == state
    for action in rng.integers(2, size=500):
        i, end = model.offsets[state * 2 + action :][:2]
        if end - i > 1:
            stream = sampling.advance(stream)
            i += first_beyond(model.prob[i:end], sampling.uniform(stream))
        state = model.next_state[i]
        assert env.step(action)[:2] == (state, model.reward[i])
        assert copies.step([action])[0][0] == state
    for wrong in (-1, 2, 0.0, None):
        with pytest.raises(ValueError, match="action must be a whole number from 0 to 1"):
            env.step(wrong)


def test_a_subclass_can_change_the_rewards():
    class Doubled(GridEnv):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, 2 * reward, *rest

    env = Doubled(World("S.G"))
    env.reset()
    assert env.step(1)[1] == copy.deepcopy(env).step(3)[1] == -2


def test_editing_p_is_refused_rather_than_ignored():
    table = gym.make("CliffWalk-v0").unwrapped.P
    with pytest.raises(TypeError, match="from_table"):
        table[0][0] = [(1.0, 0, 5.0, False)]
    table = copy.deepcopy(table)
    table[0][0] = [(1.0, 0, 5.0, False)]
    assert Model.from_table(table, 36).reward[0] == 5
