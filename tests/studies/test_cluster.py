"""A real Dask scheduler and two workers, on loopback."""

import json
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import QLearning, Sarsa, study

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    started = []

    def dask(*arguments):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [Path(sys.executable).with_name("dask"), *arguments, *quiet]
        started.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return started[-1]

    try:
        scheduler, card = (
            dask("scheduler", "--port", "0", "--scheduler-file", "card.json"),
            tmp_path / "card.json",
        )
        while not (card.exists() and card.read_text().rstrip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(card.read_text())["address"]
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, workers
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_numbers_even_if_a_worker_is_killed(cluster):
    client, workers = cluster

    def kill_one_midway(done):
        if done > 0.3:
            workers[0].kill()

    agents = {"sarsa": Sarsa(alpha=0.5), "q": QLearning(alpha=0.5)}
    envs = {"cliff": gym.make("CliffWalk-v0", slip=0.1), "cards": gym.make("Blackjack-v1")}
    options = {"runs": 60, "episodes": 100, "keep": "curves", "metrics": {"top": lambda run: run.q.max()}}
    there = study(agents, envs, executor=client, progress=kill_one_midway, **options)
    here = study(agents, envs, workers=1, **options)
    assert workers[0].wait(timeout=90) != 0
    deadline = time.monotonic() + 90  # the scheduler hears of the loss a little later
    while len(client.nthreads()) > 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(client.nthreads()) == 1
    assert there.summary() == here.summary()
    for name, results in here.items():
        assert np.array_equal(there[name].measure(), results.measure())
        for curve in results.curves:
            assert np.array_equal(there[name].curve(curve).high, results.curve(curve).high)
