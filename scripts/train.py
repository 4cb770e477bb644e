"""Train one agent, set it beside the optimum, and draw what it learned.

python scripts/train.py [ENV] [AGENT] [--episodes N] [--seed N] [--render]
"""

import argparse
import time
from pathlib import Path

import gridrl_envs
from gridrl_agents import ALGORITHMS, diagnose, evaluate, plot_curves, plot_grid, score, train
from gridrl_agents.views import save_figure

parser = argparse.ArgumentParser(description="Train one agent on a grid world.")
parser.add_argument("env", nargs="?", default="CliffWalk-v0", help="an id or a world file")
parser.add_argument("agent", nargs="?", default="q-learning", choices=ALGORITHMS, metavar="agent")
parser.add_argument("--episodes", type=int, default=500)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--render", action="store_true", help="replay the greedy policy in a window")
options = parser.parse_args()

out = Path(time.strftime("train-%Y%m%d-%H%M%S"))
try:
    env = gridrl_envs.make(options.env)
    if gridrl_envs.world_of(env) is None:
        parser.error(f"{options.env} is not a grid world; `gridrl train` takes any env")
    run = train(ALGORITHMS[options.agent](), env, episodes=options.episodes, seed=options.seed)
    out.mkdir()  # a new folder each time
    run.save(out / "run.npz")
except (ValueError, OSError) as error:
    parser.error(str(error))

exact = score(run)
print(run)
print(f"Mean return of its policy: {evaluate(run, env).mean:.4g}")
print(f"Exact value: {exact.value:.4g}, against an optimum of {exact.optimal_value:.4g}")
for note in diagnose(run, exact):
    print(note)

save_figure(plot_grid(run, title=f"{run.agent_name} after {run.episodes:,} episodes"), out / "policy.png")
if run.episodes:
    save_figure(plot_curves(run, smooth=10), out / "curves.png")
print(f"The run and its figures are in {out}")

if options.render:
    from gridrl_agents.viewer import NoDisplayError, record, replay

    try:
        replay(run)
    except NoDisplayError:
        record(run, env, out / "replay.gif")
        print("There is no display, so the replay is there too, as a GIF")
