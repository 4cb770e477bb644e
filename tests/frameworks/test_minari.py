import subprocess
import sys

import gymnasium as gym
import pytest

import gridrl_agents as rl
import gridrl_envs

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore:.*is set to None")]


def test_q_learning_finds_the_optimum_in_random_play(run_script):
    score = run_script("minari_offline.py")
    assert score.is_optimal and score.value == pytest.approx(0.9**10)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("GridWorld-v0", {"layout": ["S.#", "X.G"], "slip": 0.2, "rewards": {"goal": 5}}),
        ("CliffWalk-v0", {"observation": "xy", "max_episode_steps": 4}),
        ("KeyDoor-v0", {"size": 3, "levels": range(4, 9), "max_episode_steps": 20}),
        ("GridWorld-v0", {"levels": [gridrl_envs.World("S.G"), gridrl_envs.World(["S", "G"])]}),
        ("MaximizationBias-v0", {}),  # its info has action masks
    ],
)
def test_a_dataset_holds_what_happened_and_recovers_its_env(name, arguments):
    import minari

    env = minari.DataCollector(gym.make(name, **arguments), record_infos=True)
    env.action_space.seed(0)
    rewards = []
    for _ in range(10):
        (_, info), terminated, truncated = env.reset(), False, False  # Minari draws a 64-bit seed
        while not (terminated or truncated):
            _, reward, terminated, truncated, info = env.step(
                env.action_space.sample(info.get("action_mask"))
            )
            rewards.append(reward)
    env.create_dataset("ours-v0")

    dataset = minari.load_dataset("ours-v0")
    recovered = dataset.recover_environment()
    assert recovered.unwrapped.P == env.unwrapped.P
    assert gridrl_envs.time_limit_of(recovered) == env.spec.max_episode_steps
    experience = rl.Experience.from_episodes(dataset, recovered)
    assert experience.episodes == 10 and experience.reward.tolist() == rewards

    fresh = "import minari; print(minari.load_dataset('ours-v0').recover_environment().spec.id)"
    assert subprocess.check_output([sys.executable, "-c", fresh], text=True).strip() == name


@pytest.mark.parametrize("options", [None, {"minari_autoseed": False}])
def test_a_map_changes_under_the_collector(options):
    import minari

    env = minari.DataCollector(gym.make("GridWorld-v0", layout="S.G", changes=[{"step": 3, "layout": ".SG"}]))
    starts = []
    for _ in range(4):
        starts.append(env.reset(options=options)[0])
        while not env.step(1)[2]:
            pass
    assert starts == [0, 0, 1, 1]
