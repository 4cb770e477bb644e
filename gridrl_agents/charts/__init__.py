"""Charts of runs and studies. matplotlib is loaded at the first one."""

from gridrl_agents.charts.curves import plot_curves
from gridrl_agents.charts.measures import plot_means, plot_sensitivity, plot_study

__all__ = ["plot_curves", "plot_means", "plot_sensitivity", "plot_study"]
