"""The subjects and how they are shown: what the window and the recorder share."""

import dataclasses
from collections.abc import Sequence

from gridrl_agents.core.estimates import NoEstimatesError
from gridrl_agents.viewer.episodes import Episode, greedy_episode
from gridrl_agents.viewer.learners import TrainingSubject
from gridrl_agents.viewer.scene import Panel
from gridrl_agents.viewer.subjects import Subject
from gridrl_agents.views.grids import overlay_of
from gridrl_agents.views.tables import Drawable
from gridrl_envs import NoModelError, checks
from gridrl_envs.render import Overlay

OVERLAYS = ("values", "actions", "policy", "visits", "traces", "error")
EXTRAS = {"visits": ("visits", "amount"), "traces": ("trace", "amount"), "error": ("error", "error")}


class Stage:
    def __init__(self, subjects: Sequence[Subject], show: str, seed: int | None) -> None:
        self.subjects, self.seed = subjects, seed
        self.show = checks.choice("show", show, OVERLAYS)
        self.arrows = self.path = self.inspector = True
        self.exploring = False  # the arrows are of the policy that acts, not the greedy one
        self.episodes: list[Episode] = []  # being replayed, one for each subject
        self.replayed = 0.0  # steps of them so far

    @property
    def done(self) -> bool:
        return all(subject.done for subject in self.subjects)

    @property
    def replay_length(self) -> int:
        return max(len(episode.totals) for episode in self.episodes)

    def start_replay(self) -> None:
        self.episodes = [greedy_episode(subject, self.seed) for subject in self.subjects]
        self.replayed = 0.0

    def panels(self, progress: str = "") -> list[Panel]:
        return [self._panel(subject, number, progress) for number, subject in enumerate(self.subjects)]

    def _panel(self, subject: Subject, number: int, progress: str) -> Panel:
        episode = self.episodes[number] if self.episodes else None
        moment = episode.moment(self.replayed) if episode else 0
        progress = episode.line(moment) if episode else progress or subject.progress()
        card, changed = subject.inspect()
        if subject.draws_itself:
            picture = episode.picture(moment) if episode else subject.picture()
            return Panel(subject.name, progress, picture, Overlay(), curve=subject.curve)
        drawn, pose = subject.drawable(), episode.poses[moment] if episode else subject.pose()
        overlay, lacking = self._overlay(subject, drawn, drawn.world.layer_of(pose[0]) if pose else 0)
        if self.inspector and not self.episodes:
            overlay = dataclasses.replace(overlay, marks=changed)
        agent = pose and (pose[0], None if pose[1] is None else drawn.world.moves[pose[1]])
        panel = Panel(subject.name, lacking or progress, drawn.world, overlay, agent)
        return panel._replace(card=card, curve=subject.curve, axes=subject.axes) if self.inspector else panel

    def _overlay(self, subject: Subject, drawn: Drawable, layer: int) -> tuple[Overlay, str]:
        """The overlay, and why it is not the one asked for, if it is not."""
        arrows = drawn.chosen if self.arrows or self.show == "policy" else None
        if arrows is not None and self.exploring and isinstance(subject, TrainingSubject):
            try:
                arrows = subject.training.probabilities
            except NoEstimatesError:
                return overlay_of(drawn, "policy", arrows, self.path, layer), "has no probabilities to show"
        if self.show == "actions" and drawn.q is None:
            return overlay_of(drawn, "values", arrows, self.path, layer), "has no action values"
        if self.show == "values" and drawn.v is None:
            return overlay_of(drawn, "policy", drawn.chosen, self.path, layer), ""
        overlay = overlay_of(drawn, self.show, arrows, self.path, layer)
        if self.show not in EXTRAS:
            return overlay, ""
        try:
            values = subject.extra(self.show)
        except NoModelError:
            return overlay, "this env's true values are not known"
        label, ramp = EXTRAS[self.show]
        lacking = f"keeps no {self.show}" if values is None else ""
        return dataclasses.replace(overlay, values=values, label=label, ramp=ramp), lacking
