"""Pictures of worlds. `lay_out` turns a world and an `Overlay` into shapes; a back end paints them.

Importing this loads neither pygame nor matplotlib.
"""

from gridrl_envs.render import palette
from gridrl_envs.render.layout import Picture, lay_out, natural_size
from gridrl_envs.render.observation import ObservationImage
from gridrl_envs.render.overlay import Overlay, occupied
from gridrl_envs.render.renderer import Renderer, world_png
from gridrl_envs.render.terminal import policy_text, text, values_text

__all__ = [
    "ObservationImage",
    "Overlay",
    "Picture",
    "Renderer",
    "lay_out",
    "natural_size",
    "occupied",
    "palette",
    "policy_text",
    "text",
    "values_text",
    "world_png",
]
