import pytest

from gridrl_agents.viewer import Game, Viewer, scene
from gridrl_envs.render.paint_pygame import paint, pixels_of, pygame
from gridrl_envs.render.shapes import Label


class User:
    """Works a real window through pygame's event queue, and reads what is drawn on it."""

    def __init__(self, app, labels):
        self.app, self._labels = app, labels
        self.wait()

    def wait(self, frames=1, seconds=1 / 60):
        for _ in range(frames):
            self._labels.clear()
            self.app.frame(seconds)

    def post(self, kind, **details):
        pygame.event.post(pygame.event.Event(kind, window=self.app.window.native, **details))

    def press(self, *keys):
        for key in keys:
            self.post(pygame.KEYDOWN, key=pygame.key.key_code(key))
        self.wait(seconds=0)

    def middle_of(self, x, y, panel=0):
        grid = self.app.screen.grids[panel]
        return grid.places([y * grid.columns + x])[0]

    def click(self, x, y, panel=0, button=pygame.BUTTON_LEFT, drag_to=None):
        self.post(pygame.MOUSEBUTTONDOWN, pos=self.middle_of(x, y, panel), button=button)
        if drag_to:
            self.post(pygame.MOUSEMOTION, pos=self.middle_of(*drag_to, panel), buttons=(1, 0, 0))
        self.post(pygame.MOUSEBUTTONUP, pos=self.middle_of(*drag_to or (x, y), panel), button=button)
        self.wait(seconds=0)

    @property
    def labels(self):
        """Each piece of text in the last frame, with its offset on the window."""
        return self._labels

    @property
    def text(self):
        return " | ".join(label.text for label in self._labels)

    @property
    def pixels(self):
        return pixels_of(self.app.window.surface)


@pytest.fixture
def user_of(monkeypatch):
    apps, labels = [], []

    def reading(surface, shapes):
        dx, dy = surface.get_abs_offset()
        labels.extend(s._replace(x=s.x + dx, y=s.y + dy) for s in shapes if isinstance(s, Label) and s.text)
        paint(surface, shapes)

    def open_window(app):
        apps.append(app)
        return User(app, labels)

    monkeypatch.setattr(scene, "paint", reading)
    yield open_window
    for app in apps:
        app.close()


@pytest.fixture
def watching(user_of):
    return lambda *given, **options: user_of(Viewer(*given, **{"paused": True} | options))


@pytest.fixture
def playing(user_of):
    return lambda *given, **options: user_of(Game(*given, **options))
