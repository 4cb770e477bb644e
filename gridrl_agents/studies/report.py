"""A study's summary, as data and as text."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

from gridrl_agents.studies.batch import COLUMN_NAMES, STATUSES
from gridrl_agents.studies.plan import plain
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.statistics import percent

if TYPE_CHECKING:
    from gridrl_agents.studies.comparison import Sensitivity, Study

MEANS = ("mean_return", "mean_length", "total_reward", "greedy_value", "value_error")
HEADINGS = {
    "mean_return": "online return",
    "total_reward": "total reward",
    "greedy_value": "greedy value",
    "value_error": "value error",
}
MOST_NOTES = 8  # of one kind
Row = dict[str, Any]  # of the summary


def identity_of(results: Results) -> Row:
    """The columns that say whose a row is."""
    taken = {*COLUMN_NAMES, *results.plan.metrics}
    settings = {"setting_" * (name in taken) + name: plain(value) for name, value in results.settings.items()}
    return {"name": results.name, "agent": results.agent, "env": results.env} | settings


def summary_row(results: Results, confidence: float) -> Row:
    row = identity_of(results) | {"runs": results.runs} | results.counts
    for name in dict.fromkeys([*MEANS, *results.plan.metrics]):
        if name in results.measures and name != "loops":
            mean = results.mean(name, confidence)
            row |= {name: mean.estimate, f"{name}_low": mean.low, f"{name}_high": mean.high}
    for name in ("optimal", "loops"):
        if name in results.measures and results.counted(name).any():
            row[name] = int((results.measure(name)[results.ok] > 0).sum())
    return row


def table(rows: list[Row], metrics: list[str]) -> list[list[str]]:
    ended = any(not math.isnan(row.get("mean_return", math.nan)) for row in rows)
    names = ["name", "runs", *(status for status in STATUSES[1:] if any(row[status] for row in rows))]
    names += ["mean_return" if ended else "total_reward", "greedy_value", "optimal", "loops", "value_error"]
    names = [name for name in dict.fromkeys(names + metrics) if any(name in row for row in rows)]
    headings = [HEADINGS.get(name, name) for name in names]
    return [["agent", *headings[1:]], *([_cell(row, name) for name in names] for row in rows)]


def _cell(row: Row, name: str) -> str:
    value = row.get(name, math.nan)
    if not isinstance(value, float):
        return " ".join(value.split()) if isinstance(value, str) else f"{value:,}"
    if math.isnan(value):
        return "-"
    half = row[f"{name}_high"] - value
    if not half > 1e-9 * abs(value):
        return f"{value:.5g}" if math.isnan(half) else f"{value:.5g} ± 0"
    digits = max(0, 1 - math.floor(math.log10(half)))  # as many as the interval bears out
    if digits > 8 or abs(value) > 1e9:
        return f"{value:.4g} ± {half:.2g}"
    return f"{value:,.{digits}f} ± {half:,.{digits}f}"


def notes(study: Study, confidence: float) -> list[str]:
    everyone, plan = list(study.values()), study.plan
    said = [
        f"± is the {percent(confidence)} confidence interval of the mean over runs. Online return is the "
        "mean over a run's episodes, exploration included."
    ]
    if any("greedy_value" in each.measures for each in everyone):
        said.append(
            "Greedy value is the exact, discounted value of the start under the final greedy policy. "
            "Policies that loop are left out of its mean."
        )
    if not study.complete:
        done = sum(each.runs for each in everyone)
        said.append(f"Unfinished: {done:,} of {plan.runs * len(everyone):,} runs were carried out.")
    said += _at_most(failures(everyone)) + _at_most(_without_values(everyone))
    varied = dict.fromkeys(name for each in everyone for name in each.settings)
    measure = study.checked_measure(None)
    return said + _at_most(
        [curve.note for name in varied for curve in _best_lines(study, name, measure) if curve.note]
    )


def _best_lines(study: Study, setting: str, measure: str) -> list[Sensitivity]:
    """The sensitivity curves that pass through an agent's best settings."""
    lines = []
    for best in study.best(measure).values():
        if setting in best.settings and best.ok.any():
            others = {name: value for name, value in best.settings.items() if name != setting}
            by_env = study.select(best.agent, **others).sensitivity(setting, measure)
            lines += [line for line in by_env if len(by_env) == 1 or line.name.endswith(f" on {best.env}")]
    return lines


def main_measure(everyone: list[Results]) -> str:
    """Online return; for prediction, the final error; and if no episode ends, the total reward."""
    ran = [each for each in everyone if each.ok.any()]
    if ran and all(each.predicts and "value_error" in each.measures for each in ran):
        return "value_error"
    return "mean_return" if all(each.counted("mean_return").any() for each in ran) else "total_reward"


def failures(everyone: list[Results]) -> list[str]:
    said = []
    for each in everyone:
        for status, count in each.counts.items():
            if count and status != "ok":
                seed = int(each.seeds[each.status == status][0])
                what = {"endless": "met an episode that never ended"}.get(status, status)
                cause = f": {each.errors[seed].strip().splitlines()[-1]:.200}" if seed in each.errors else ""
                said.append(
                    f"{each.name}: {count:,} of {each.runs:,} runs {what}, and are in no mean "
                    f"(the first has seed {seed}{cause})."
                )
    return said


def _without_values(everyone: list[Results]) -> list[str]:
    """Runs that went well and are yet missing from a mean, unless the column of loops tells of them."""
    said = []
    for each in everyone:
        for name in dict.fromkeys(["mean_return", *each.plan.metrics]):
            if name not in each.measures or (name == "greedy_value" and "loops" in each.measures):
                continue
            counted, ok = int(each.counted(name).sum()), int(each.ok.sum())
            if counted < ok and (counted or name != "mean_return"):
                why = "finished no episode" if name == "mean_return" else "have no finite value"
                heading = HEADINGS.get(name, name)
                said.append(f"{each.name}: the mean {heading} leaves out {ok - counted:,} runs that {why}.")
    return said


def _at_most(said: list[str]) -> list[str]:
    return (
        said
        if len(said) <= MOST_NOTES
        else [*said[:MOST_NOTES], f"And {len(said) - MOST_NOTES:,} more such."]
    )


def text(study: Study) -> str:
    from gridrl_agents.core.printing import as_text

    headings, *rows = study.table()
    return "\n".join([as_text(headings, rows), *(textwrap.fill(note, 100) for note in study.notes())])
