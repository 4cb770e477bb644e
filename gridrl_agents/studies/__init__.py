"""Many runs of many agents, and what can be concluded from them.

Reading order: `api` (the `study` function), `plan` (what is to be run), `running` (training some seeds),
then `results` and `comparison` (what comes back).
"""

from gridrl_agents.studies.api import StudyInterrupted, StudyWarning, load_study, study
from gridrl_agents.studies.comparison import Sensitivity, Study
from gridrl_agents.studies.folder import StudyFolderError
from gridrl_agents.studies.metrics import METRICS, batched
from gridrl_agents.studies.plan import KEEPS
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.statistics import (
    Curve,
    Difference,
    Interval,
    iqm_interval,
    mean_interval,
    median_interval,
    paired_differences,
    share_interval,
    tolerance_interval,
)

__all__ = [
    "KEEPS",
    "METRICS",
    "Curve",
    "Difference",
    "Interval",
    "Results",
    "Sensitivity",
    "Study",
    "StudyFolderError",
    "StudyInterrupted",
    "StudyWarning",
    "batched",
    "iqm_interval",
    "load_study",
    "mean_interval",
    "median_interval",
    "paired_differences",
    "share_interval",
    "study",
    "tolerance_interval",
]
