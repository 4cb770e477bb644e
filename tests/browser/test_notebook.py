"""The viewer in a real JupyterLab on loopback, worked through Chromium.

GRIDRL_SCREENSHOTS names a folder for pictures of the page. Run pytest with -s to see the frames a second.
"""

import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gridrl_agents import Experience
from gridrl_envs.render import palette

pytestmark = pytest.mark.browser

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 120  # seconds
CELLS = [
    # The kernel writes down where things are and how the run stands, whenever the second cell is run.
    """import json, os, gymnasium as gym
from gridrl_agents import QLearning, play, replay, solve, watch
env = gym.make("CliffWalk-v0")
viewer = watch(QLearning(alpha=0.5), env, speed=100)""",
    """run, grid = viewer.result(), viewer.screen.grids[0]
buttons = {each.key: (box.x + box.width / 2, box.y + box.height / 2) for box, each in viewer.screen.buttons}
facts = {"buttons": buttons, "cells": grid.places([17, 18]), "width": viewer.window.surface.get_width()}
facts |= {"steps": run.steps, "row": run.world.layout[1], "closed": viewer.closed, "show": viewer.stage.show}
facts |= {"paused": viewer.paused, "state": viewer.subjects[0].training.state}
with open("draft", "w") as file: json.dump(facts, file)
os.replace("draft", "facts.json")""",
    "viewer = play(env, save='moves.csv')",
    "replay(solve(env))",
]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return answer


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook of CELLS, in a JupyterLab of its own."""
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": kernel}
    (tmp_path / "test.ipynb").write_text(
        json.dumps(notebook | {"cells": [cell | {"source": c} for c in CELLS]})
    )
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("SDL_VIDEODRIVER", "MPLBACKEND")
    }
    token = secrets.token_hex()
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    environment = inherited | folders | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(tmp_path / "ipython")}
    server = subprocess.Popen(command, cwd=tmp_path, env=environment)
    try:
        opener = until(lambda: next((tmp_path / "RUNTIME").glob("jpserver-*-open.html"), None))
        port = json.loads(Path(str(opener).replace("-open.html", ".json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}/lab/tree/test.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(PATIENCE)


@pytest.fixture
def page(lab):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "this test needs Chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1500, "height": 1200})
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        yield page
        browser.close()


class Student:
    def __init__(self, page, folder):
        self.page, self.file = page, folder / "facts.json"
        self.picture = page.locator("img.renderview-view")

    def run_cell(self, number):
        self.page.evaluate(
            """number => {
                jupyterapp.shell.currentWidget.content.activeCellIndex = number
                return jupyterapp.commands.execute('notebook:run-cell').then(() => null)
            }""",
            number,
        )

    def facts(self):
        self.file.unlink(missing_ok=True)
        self.run_cell(1)
        until(self.file.exists)
        return json.loads(self.file.read_text())

    def click(self, place):
        scale = self.picture.evaluate("picture => picture.clientWidth") / self.facts()["width"]
        self.picture.click(position={"x": place[0] * scale, "y": place[1] * scale})

    def colour_at(self, place):
        return np.array(
            Image.open(io.BytesIO(self.picture.screenshot())).convert("RGB").getpixel(tuple(place))
        )

    def steady_steps(self):
        """The run's steps, once they have stopped growing."""
        counts = [self.facts()["steps"]]
        until(lambda: time.sleep(1) or counts.append(self.facts()["steps"]) or counts[-1] == counts[-2])
        return counts[-1]

    def frames_in(self, seconds):
        return self.picture.evaluate(
            """(picture, seconds) => new Promise(answer => {
                let frames = 0
                picture.addEventListener('load', () => frames++)
                setTimeout(() => answer(frames), 1000 * seconds)
            })""",
            seconds,
        )

    def photograph(self, name):
        if folder := os.environ.get("GRIDRL_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))


def test_a_student_watches_pauses_steps_paints_and_closes(page, tmp_path):
    student = Student(page, tmp_path)
    student.run_cell(0)
    until(lambda: student.facts()["steps"] > 100)  # so the cell has returned, and the learning goes on
    frames = student.frames_in(5)
    print(f"\nThe viewer in JupyterLab: {frames / 5:.1f} frames a second")
    assert frames > 1
    student.photograph("learning")

    buttons = student.facts()["buttons"]
    student.click(buttons["space"])
    until(lambda: student.facts()["paused"])
    steps = student.steady_steps()
    student.click(buttons["s"])
    page.keyboard.press("s")
    page.keyboard.press("2")
    until(lambda: student.facts()["show"] == "actions")
    assert student.steady_steps() == steps + 2

    # The paused agent would hide a wall that was painted under it.
    free = int(student.facts()["state"] == 17)
    cell = student.facts()["cells"][free]

    def is_wall():
        return np.abs(student.colour_at(cell) - palette.rgb(palette.TILES["wall"])).max() < 10

    assert not is_wall()
    student.click(cell)
    until(is_wall)
    assert student.facts()["row"] == (".....#......", "......#.....")[free]
    student.photograph("painted")

    student.click(buttons["space"])
    until(lambda: student.facts()["steps"] > steps + 100)
    student.click(buttons["escape"])
    until(lambda: student.facts()["closed"])
    steps = student.facts()["steps"]
    page.wait_for_selector(".jp-RenderedImage img")
    assert (student.picture.count(), student.steady_steps()) == (0, steps)
    assert "Traceback" not in page.inner_text(".jp-Notebook")
    student.photograph("closed")

    student.run_cell(2)
    student.picture.click(position={"x": 20, "y": 100})
    page.keyboard.press("ArrowUp")
    until((tmp_path / "moves.csv").exists)
    assert Experience.load(tmp_path / "moves.csv").next_s.tolist() == [24]
    page.keyboard.press("Escape")
    student.picture.wait_for(state="detached")
    student.run_cell(3)
    student.picture.scroll_into_view_if_needed()  # it rests while out of sight
    student.picture.wait_for(state="detached")  # the replay ends by itself
    page.locator(".jp-Cell", has_text="replay(solve").locator(".jp-RenderedImage img").wait_for()
    student.photograph("replayed")
