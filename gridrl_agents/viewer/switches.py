"""The keys that choose what is drawn."""

from functools import partial

from gridrl_agents.viewer.stage import OVERLAYS, Stage
from gridrl_agents.viewer.widgets import Control


def overlay_controls(stage: Stage, *, acting: bool = True) -> list[Control]:
    """`acting`: the agents choose their own moves, so they have an exploring policy to show."""

    def switch(key: str, label: str, name: str) -> Control:
        return Control(
            key, label, partial(setattr, stage, name, not getattr(stage, name)), getattr(stage, name)
        )

    overlays = [
        Control(str(number), name, partial(setattr, stage, "show", name), stage.show == name)
        for number, name in enumerate(OVERLAYS, 1)
    ]
    switches = [
        ("a", "arrows", "arrows"),
        ("o", "with ε", "exploring"),
        ("p", "path", "path"),
        ("i", "inspector", "inspector"),
    ]
    return overlays + [switch(*names) for names in switches if acting or "exploring" not in names]
