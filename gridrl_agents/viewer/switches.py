"""The keys that choose what is drawn."""

from functools import partial

from gridrl_agents.viewer.stage import OVERLAYS, Stage
from gridrl_agents.viewer.widgets import Control

# The key, its label, and the attribute of the Stage that it turns on and off.
SWITCHES = (
    ("a", "arrows", "arrows"),
    ("o", "with ε", "exploring"),
    ("p", "path", "path"),
    ("i", "inspector", "inspector"),
)


def overlay_controls(stage: Stage, *, acting: bool = True) -> list[Control]:
    """The keys for overlays. Unless the agents are `acting` by themselves, they have no exploring to show."""
    controls = [
        Control(str(number), name, partial(setattr, stage, "show", name), stage.show == name)
        for number, name in enumerate(OVERLAYS, 1)
    ]
    for key, label, name in SWITCHES:
        if acting or name != "exploring":
            is_on = getattr(stage, name)
            controls.append(Control(key, label, partial(setattr, stage, name, not is_on), is_on))
    return controls
