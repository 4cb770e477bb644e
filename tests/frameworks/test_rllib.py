import pytest

pytestmark = pytest.mark.frameworks


def test_ppo_learns_to_reach_the_goal(run_script):
    score = run_script("rllib_ppo.py")
    assert not score.loops and score.value >= 0.95**17  # at most four steps more than the best 14


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_the_episodes_that_it_collects_follow_the_model(mode):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    import gridrl_envs

    config = (
        PPOConfig()
        .environment("gridrl_envs:CliffWalk-v0", env_config={"observation": "onehot", "max_episode_steps": 5})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=4, gym_env_vectorize_mode=mode)
        .debugging(seed=0)
    )
    runner = SingleAgentEnvRunner(config=config)
    episodes = runner.sample(num_episodes=40)
    runner.stop()
    model = gridrl_envs.make("CliffWalk-v0").unwrapped.P
    assert {episode.is_terminated for episode in episodes} == {True, False}
    for episode in episodes:
        states = [seen.argmax() for seen in episode.get_observations()]
        assert states[0] == 36 and (episode.is_terminated or len(episode) == 5)
        for t, (action, reward) in enumerate(zip(episode.get_actions(), episode.get_rewards(), strict=True)):
            ends = episode.is_terminated and t == len(episode) - 1
            assert model[states[t]][action] == [(1.0, states[t + 1], reward, ends)]
