"""What carries out training: the state of the runs, the drivers that feed them steps, and the loop itself."""

from gridrl_agents.training.engine.drivers import CompiledDriver, Driver, RecordedDriver, SteppingDriver
from gridrl_agents.training.engine.engine import DivergenceError, Engine, NotCompiledWarning

__all__ = [
    "CompiledDriver", "DivergenceError", "Driver", "Engine", "NotCompiledWarning", "RecordedDriver",
    "SteppingDriver",
]  # fmt: skip
