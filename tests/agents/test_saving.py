"""Saved runs."""

import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gridrl_agents as rl
import gridrl_envs  # noqa: F401

FORMAT_1 = Path(__file__).parent / "run_format_1.npz"


def stored_run(steps=500):
    """What run_format_1.npz holds."""
    agent = rl.SarsaLambda(alpha=0.5, epsilon=rl.Linear(1, 0.1, over=800, unit="steps"))
    return rl.train(agent, gym.make("CliffWalkTextbook-v0", slip=0.1), steps=steps, seed=7, debug=True)


def edited(path, about=(), **arrays):
    content = dict(np.load(FORMAT_1)) | arrays
    content["about"] = np.frombuffer(
        json.dumps(json.loads(content["about"].tobytes()) | dict(about)).encode(), "u1"
    )
    np.savez(path / "edited.npz", **content)
    return path / "edited.npz"


def test_a_file_of_format_1_opens_whole_and_resumes():
    loaded, expected = rl.load(FORMAT_1), stored_run(1000)
    assert (loaded.agent, loaded.seed, loaded.steps, loaded.world.slip) == (expected.agent, 7, 500, 0.1)
    longer = loaded.resume(steps=500, debug=True)
    np.testing.assert_array_equal(longer.q, expected.q)
    np.testing.assert_array_equal(longer.returns, expected.returns)


def test_tables_scores_and_names_survive(tmp_path):
    env = gym.make("GridWorld-v0", layout=["S.G"], name="迷宫 $1")
    run = rl.train(rl.TD0(policy=np.ones(3, int)), env, episodes=20, score_every=5, debug=True)
    run.save(tmp_path / "no suffix")
    loaded = rl.load(tmp_path / "no suffix")
    assert (loaded.agent, loaded.q, loaded.world.name) == (run.agent, None, "迷宫 $1")
    np.testing.assert_array_equal(loaded.v, run.v)
    np.testing.assert_array_equal(loaded.scores["value_error"], run.scores["value_error"])


@pytest.mark.parametrize(
    ("env", "says"),
    [
        (lambda: gym.make("ForbiddenGrid-v0"), "its spaces are"),
        (lambda: gym.make("CliffWalkTextbook-v0"), "map, rewards or rules differ"),
        (lambda: gym.wrappers.ClipReward(gym.make("CliffWalkTextbook-v0", slip=0.1), -1, 1), "ClipReward"),
    ],
)
def test_the_wrong_env_is_refused(env, says):
    with pytest.raises(ValueError, match=f"trained on CliffWalkTextbook-v0.*{says}"):
        rl.load(FORMAT_1).resume(env(), episodes=1)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(rl.RunFileError, match=r"format 3.*upgrade"):
        rl.load(edited(tmp_path, {"format": 3}))


def test_a_file_runs_no_code(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    env = json.loads(np.load(FORMAT_1)["about"].tobytes())["env"] | {
        "id": "planted:X-v0",
        "grid": None,
        "kwargs": {},
    }
    run = rl.load(edited(tmp_path, {"algorithm": None, "class": ["planted", "Rule"], "env": env}))
    assert run.agent is None and run.policy.shape == (48,)
    with pytest.raises(ValueError, match="pass the env"):
        run.make_env()
    with pytest.raises(ValueError, match="agent=Rule"):
        run.resume(gym.make("CliffWalk-v0"), steps=1)
    with pytest.raises(rl.RunFileError, match="array of numbers"):
        rl.load(edited(tmp_path, mask=np.array([print], object)))


@pytest.mark.slow
def test_indexes_from_a_file_are_checked(tmp_path):
    run = rl.load(edited(tmp_path, **{"agent.traced_s": np.full(256, 10**12)}))
    with pytest.raises(IndexError, match="damaged"):
        run.resume(steps=10)


@given(st.data())
@settings(max_examples=150)
def test_damage_gives_an_error_or_the_same_run(tmp_path_factory, data):
    content, path = bytearray(FORMAT_1.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.npz"
    place = data.draw(st.integers(0, len(content) - 1))
    content[place : place + data.draw(st.sampled_from([1, 8, 10**6]))] = data.draw(st.binary(max_size=8))
    path.write_bytes(content)
    try:
        run = rl.load(path)
    except rl.RunFileError as error:
        assert "damaged.npz" in str(error)
    else:
        whole = rl.load(FORMAT_1)
        assert run.state.keys() == whole.state.keys()
        np.testing.assert_array_equal(run.q, whole.q)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(st.data())
@settings(max_examples=150)
def test_any_value_in_the_json_gives_a_run_or_a_clear_error(tmp_path_factory, data):
    about = json.loads(np.load(FORMAT_1)["about"].tobytes())
    part = data.draw(st.sampled_from([about, about["env"], about["numbers"], about["settings"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    try:
        run = rl.load(edited(tmp_path_factory.getbasetemp(), about))
    except rl.RunFileError:
        return
    assert run.v.shape == (48,)
    try:
        assert run.resume(steps=2, debug=True).steps == run.steps + 2
    except (ValueError, TypeError, IndexError, rl.DivergenceError) as error:
        assert str(error)


def test_a_file_that_claims_a_huge_table_is_refused_at_once(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("agent.q.npy", header.getvalue())
    with pytest.raises(rl.RunFileError, match="claims"):
        rl.load(tmp_path / "huge.npz")


SAVE = """
import os, resource, signal, sys
import gridrl_agents as rl
run = rl.load(sys.argv[1])
if sys.argv[2] == "kill":
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
else:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
run.save(sys.argv[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, fault):
    (path := tmp_path / "run.npz").write_bytes(FORMAT_1.read_bytes())
    process = subprocess.run(
        [sys.executable, "-c", SAVE, path, fault], capture_output=True, text=True, check=False
    )
    assert process.returncode == -signal.SIGKILL if fault == "kill" else "OSError" in process.stderr
    assert path.read_bytes() == FORMAT_1.read_bytes()


def run_of(name, steps):
    """What format_1/NAME.npz holds after 100 steps, which is in mid-episode."""
    env = gym.make("GridWorld-v0", layout=["S..", ".XG"], slip=0.2, max_episode_steps=30)
    return rl.train(rl.ALGORITHMS[name](), env, steps=steps, seed=0, debug=True)


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.parent.glob("format_1/*.npz")))
def test_a_file_of_format_1_holds_all_the_state_of_each_algorithm(name):
    loaded, expected = rl.load(FORMAT_1.parent / "format_1" / f"{name}.npz"), run_of(name, 160)
    assert loaded.table("t") > 0
    assert (loaded.agent, loaded.state.keys()) == (expected.agent, expected.state.keys())
    for key, value in loaded.resume(steps=60, debug=True).state.items():
        if key != "agent._was_tried":  # which format 1 did not keep
            np.testing.assert_allclose(value, expected.state[key], rtol=1e-12, err_msg=key)


@pytest.mark.parametrize(("name", "link"), [("next_outcome", 1), ("first_outcome", 200)])
def test_a_learned_model_that_would_never_end_is_refused(tmp_path, name, link):
    content = dict(np.load(FORMAT_1.parent / "format_1" / "dyna-q.npz"))
    content[f"agent.{name}"][1] = link
    np.savez(tmp_path / "ring.npz", **content)
    with pytest.raises(rl.RunFileError, match="out of order"):
        rl.load(tmp_path / "ring.npz")


def test_a_file_that_claims_a_huge_space_is_refused_at_once(tmp_path):
    env = json.loads(np.load(FORMAT_1)["about"].tobytes())["env"]
    env["observations"]["space"] = {"kind": "MultiBinary", "n": 10**9}
    with pytest.raises(rl.RunFileError, match="far too many"):
        rl.load(edited(tmp_path, {"env": env}))


def test_resuming_takes_the_settings_given_and_only_the_same_algorithm():
    run = rl.load(FORMAT_1)
    frozen = rl.train(run.agent.replace(alpha=0), run.make_env(), steps=20, resume=run, debug=True)
    np.testing.assert_array_equal(frozen.q, run.q)
    assert frozen.seed == run.seed
    with pytest.raises(ValueError, match="run of SarsaLambda, so TD0 cannot"):
        rl.train(rl.TD0(), run.make_env(), steps=1, resume=run)
    with pytest.raises(TypeError, match="resume must be a Run"):
        rl.train(run.agent, run.make_env(), steps=1, resume=FORMAT_1)
    with pytest.raises(ValueError, match="Did you mean 'traced_s'"):
        run.table("trace_s")


def test_a_run_resumed_on_its_remade_env_keeps_the_envs_id():
    run = rl.train(rl.QLearning(), gym.make("CliffWalk-v0"), episodes=1)
    assert run.resume(episodes=1).task.name == "CliffWalk-v0"
