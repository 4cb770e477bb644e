"""Keeping the settings that follow a schedule up to date."""

from typing import Any


def assign(agent: Any, which: int, value: float) -> None:
    """Set one of the scheduled settings by its number. The compiler has an instruction for this."""
    setattr(agent, agent._scheduled[which], value)
