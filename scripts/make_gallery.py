"""Write docs/gallery.md and its pictures from the registry: python scripts/make_gallery.py"""

import inspect
from pathlib import Path

import gridrl_envs
from gridrl_envs import World, render
from gridrl_envs.registry import ENTRIES

DOCS = Path(__file__).resolve().parent.parent / "docs"
OPENING = """\
# Gallery

<!-- Written by scripts/make_gallery.py. -->

These are the ids that `import gridrl_envs` registers. Each grid also takes all the
[rules](worlds.md#rules), as in `gym.make("CliffWalk-v0", slip=0.1)`. Unless its entry says otherwise, a
grid's actions are up, right, down and left, and an episode is cut off after 1,000 steps.
"""
USUAL_ACTIONS, USUAL_LIMIT = "up, right, down, left", 1000


def pictures(name: str) -> dict[str, World]:
    """The maps of an id, by the path of their picture."""
    world = gridrl_envs.world_of(gridrl_envs.make(name))
    phases = range(len(world.changes) + 1) if world else ()
    return {f"images/worlds/{name}{f'-{i}' if i else ''}.png": world.phase(i) for i in phases}


def rules(world: World) -> dict[str, str]:
    """The rules that matter on this map."""
    kinds = {tile.kind for tile in world.tiles if tile.symbol in str(world)} | {"step", "bump"}
    rewards = [f"{kind} {reward:g}" for kind, reward in world.rewards.items() if kind in kinds]
    for tile in world.tiles:
        if tile.kind == "custom" and (tile.jump or tile.ends):
            effect = f"jumps to `{tile.jump}`" if tile.jump else "ends"
            rewards.append(f"`{tile.symbol}` {tile.reward:g} ({effect})")
        elif tile.item or tile.needs:
            rewards.append(
                f"`{tile.symbol}` {tile.reward:g} ({'an item' if tile.item else f'needs `{tile.needs}`'})"
            )
    settings = world.settings()
    plain = World("SG").settings() | {"fall": None if "cliff" in kinds else "end"}
    special = ("slip", "wind", "fall", "continuing", "start")
    actions = ", ".join(world.actions)
    return {
        "Actions": "" if actions == USUAL_ACTIONS else actions,
        "Rewards": ", ".join(rewards),
        "Rules": ", ".join(f"`{key}={settings[key]!r}`" for key in special if settings[key] != plain[key]),
    }


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def section(name: str) -> str:
    """The part of the page about one id."""
    entry, env = ENTRIES[name], gridrl_envs.make(name)
    model, world = gridrl_envs.model_of(env), gridrl_envs.world_of(env)
    own = [own for own in inspect.signature(entry.build).parameters.values() if own.name != "rules"]
    size = (
        f"{world.width} x {world.height}"
        if world
        else f"{counted(model.n_states, 'state')}, {counted(model.n_actions, 'action')}"
    )
    limit = "" if entry.time_limit == USUAL_LIMIT else f"; time limit {entry.time_limit:,}"
    facts = {
        "Size": f"{size}; gamma {model.gamma:g}{limit}",
        **(rules(world) if world else {}),
        "Arguments": ", ".join(f"`{argument.name}={argument.default!r}`" for argument in own),
    }
    parts = [
        f"## {name}-v0",
        f"{entry.description}. {' '.join((entry.build.__doc__ or '').split())}".strip(),
        " ".join(f'<img src="{path}" alt="{name}" width="420">' for path in pictures(name)),
        "\n".join(f"- **{label}:** {fact}" for label, fact in facts.items() if fact),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def page() -> str:
    """The text of docs/gallery.md."""
    return "\n".join([OPENING, *map(section, ENTRIES)])


if __name__ == "__main__":
    (DOCS / "images" / "worlds").mkdir(parents=True, exist_ok=True)
    for name in ENTRIES:
        for path, world in pictures(name).items():
            (DOCS / path).write_bytes(render.world_png(world))
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")
