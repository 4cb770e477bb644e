import os
import signal

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")
# A shell starts background jobs with Ctrl-C ignored, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws constants that it finds in whichever of our modules are loaded, so that examples would
# depend on which tests ran before, and on unrelated edits. It has no setting for this.
providers.is_local_module_file = lambda path: False
