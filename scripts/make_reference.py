"""Write docs/api.md from the signatures and docstrings of the public names."""

import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

import gridrl_agents
import gridrl_envs

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
INTRODUCTION = """# API reference

Import these names from `gridrl_envs` or `gridrl_agents`. `help(name)` gives the whole docstring, with the
optional arguments that `...` stands for. [Algorithms](algorithms.md) lists the agents.
"""


def call_of(name: str, thing: Any) -> str:
    if not inspect.isfunction(thing):
        return name
    parameters = inspect.signature(thing).parameters.values()
    needed = [each.name for each in parameters if each.default is each.empty and each.kind not in STARRED]
    return f"{name}({', '.join(needed + ['...'] * (len(needed) < len(parameters)))})"


def section(package: ModuleType) -> list[str]:
    parts: dict[str, list[str]] = {}
    agents = gridrl_agents.ALGORITHMS.values()
    for name in sorted(package.__all__, key=lambda name: (name.lower(), name)):
        thing = getattr(package, name)
        if (inspect.isfunction(thing) or inspect.isclass(thing)) and thing not in agents:
            summary = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
            part = ".".join(thing.__module__.split(".")[:2])
            parts.setdefault(part, []).append(f"- `{call_of(name, thing)}`: {summary}")
    return [f"## {part}\n\n" + "\n".join(entries) + "\n" for part, entries in sorted(parts.items())]


def page() -> str:
    return "\n".join([INTRODUCTION, *section(gridrl_envs), *section(gridrl_agents)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
