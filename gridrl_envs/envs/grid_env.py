"""The Gymnasium env of a World, which can be drawn."""

from typing import TYPE_CHECKING

from gridrl_envs import checks
from gridrl_envs.envs.model_env import Frame, ModelEnv
from gridrl_envs.envs.planes import MAX_VIEW, plane_names
from gridrl_envs.envs.specs import PlainSpec
from gridrl_envs.worlds import Sketch, World, rules

if TYPE_CHECKING:
    from gridrl_envs.render import Overlay, Renderer


class GridEnv(PlainSpec, ModelEnv):
    """A World as an env. `observation` is "index", "xy", "onehot", "image", "planes" or "local".

    "local" shows `view` x `view` cells around the agent, by default 7 x 7.

    `reset(options={"start": [x, y]})` starts in a chosen cell, and `{"level": n}` in a chosen level.
    Set `overlay` to draw values on the grid.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 8}  # noqa: RUF012
    _world: World

    def __init__(
        self,
        world: World,
        observation: str = "index",
        render_mode: str | None = None,
        view: int | None = None,
    ) -> None:
        if not isinstance(world, World):
            raise TypeError(f"world must be a World, not {world!r:.60}")
        if isinstance(world, Sketch):
            raise ValueError(world.refusal)
        if view is not None and observation != "local":
            raise ValueError(
                f'view is the size of observation="local", but observation is {observation!r:.60}'
            )
        if observation == "local":
            self._view = checks.integer("view", 7 if view is None else view, 1, MAX_VIEW)
            if self._view % 2 == 0:
                raise ValueError(f"view must be odd, so that the agent is in its middle, not {view}")
        self._world = world
        self._renderer: Renderer | None = None
        self.overlay: Overlay | None = None
        super().__init__(world.model, observation, render_mode)

    @property
    def world(self) -> World:
        """The grid, with all its phases."""
        return self._world

    @property
    def view(self) -> int | None:
        """The side of a "local" observation."""
        return self._view

    @property
    def planes(self) -> tuple[str, ...]:
        """What each plane of a "planes" or "local" observation shows."""
        return plane_names(self._world)

    def picture(self, state: int, action: int | None, phase: int) -> Frame:
        from gridrl_envs import render

        world, action = self._world.phase(phase), None if action is None else int(action)
        if self.render_mode == "ansi":
            return render.text(world, state, action)
        if self._renderer is None:
            self._renderer = render.Renderer(world)
        elif self._renderer.world is not world:
            self._renderer.set_world(world)
        if self.render_mode == "rgb_array":
            return self._renderer.frame(state, action, overlay=self.overlay)
        self._renderer.show(state, action, self.metadata["render_fps"], overlay=self.overlay)
        return None

    def close(self) -> None:
        renderer, self._renderer = self._renderer, None
        if renderer is not None:
            renderer.close()

    def get_keys_to_action(self) -> dict[tuple[int, ...], int]:
        """The keys for `gymnasium.utils.play`: w, a, s and d, with q, e, z and c between, and space."""
        keys = dict(zip(rules.MOVES, "wdsaeczq ", strict=True))
        return {(ord(keys[name]),): action for action, name in enumerate(self._world.actions)}

    def __getstate__(self) -> dict[str, object]:
        # The model is left out because it is large, and __setstate__ takes it from the world again.
        return super().__getstate__() | {"_renderer": None, "_model": None}
