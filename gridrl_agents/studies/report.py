"""A study's summary, as data and as text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.studies.batch import COLUMN_NAMES, STATUSES
from gridrl_agents.studies.plan import OF_THE_ENV, plain
from gridrl_agents.studies.results import Measure, Results, name_of
from gridrl_agents.studies.scoring import Scoring
from gridrl_agents.studies.statistics import percent

if TYPE_CHECKING:
    from gridrl_agents.studies.comparison import Sensitivity, Study

MEANS = (
    "mean_return",
    "final_return",
    "mean_length",
    "total_reward",
    "regret",
    "greedy_value",
    "value_error",
)
HEADINGS = {
    "mean_return": "online return",
    "final_return": "final return",
    "mean_length": "mean length",
    "total_reward": "total reward",
    "greedy_value_median": "median",
    "greedy_value": "greedy value",
    "value_error": "value error",
}
MOST_NOTES = 8  # of one kind
Row = dict[str, Any]  # of the summary
Measures = Measure | Sequence[Measure] | Mapping[str, Measure] | None


def identity_of(results: Results) -> Row:
    """The columns that say whose a row is."""
    taken = {*COLUMN_NAMES, *results.plan.metrics}
    settings = {"setting_" * (name in taken) + name: plain(value) for name, value in results.settings.items()}
    return {"name": results.name, "agent": results.agent, "env": results.env} | settings


def summary_row(results: Results, confidence: float) -> Row:
    row = identity_of(results) | {"runs": results.runs} | results.counts
    for name in dict.fromkeys([*MEANS, *results.plan.metrics]):
        if results.has(name) and name != "loops":
            row |= _mean_cells(results, name, name, confidence)
    scoring = results.scoring
    if "greedy_value" in row and scoring and scoring.gamma == 1 and not scoring.average:
        values = results.measure("greedy_value")[results.counted("greedy_value")]
        row["greedy_value_median"] = float(np.median(values)) if len(values) else math.nan
    for name in ("optimal", "loops"):
        if results.has(name) and results.counted(name).any():
            row[name] = int((results.measure(name)[results.ok] > 0).sum())
    return row


def _mean_cells(results: Results, name: str, measure: Measure, confidence: float) -> Row:
    mean = results.mean(measure, confidence)
    return {name: mean.estimate, f"{name}_low": mean.low, f"{name}_high": mean.high}


def heading_of(measure: Measure, everyone: list[Results]) -> str:
    if measure == "greedy_value" and all(each.scoring and each.scoring.average for each in everyone):
        return "reward per step"
    return HEADINGS.get(name_of(measure), name_of(measure))


def table(study: Study, confidence: float, measures: Measures) -> list[list[str]]:
    everyone = list(study.values())
    if measures is None:
        rows = study.summary(confidence)
        ended = any(not math.isnan(row.get("mean_return", math.nan)) for row in rows)
        usual = ["mean_return"] if ended else ["total_reward"]
        usual += [main] if (main := main_measure(everyone)) not in (*usual, "value_error") else []
        usual += ["regret"] if any(each.optimum and each.optimum.per_step for each in everyone) else []
        usual += ["greedy_value", "greedy_value_median", "optimal", "loops", "value_error"]
        usual += study.plan.metrics
        headings = {name: heading_of(name, everyone) for name in usual if any(name in row for row in rows)}
    else:
        rows, headings = [{"name": each.name, "runs": each.runs} | each.counts for each in everyone], {}
        for number, (heading, measure) in enumerate(_by_heading(measures, everyone)):
            headings[key := f"column {number}"] = str(heading)
            study.checked_measure(measure)
            for row, each in zip(rows, everyone, strict=True):
                row |= _mean_cells(each, key, measure, confidence) if each.has(measure) else {}
    counts = ["runs", *(status for status in STATUSES[1:] if any(row[status] for row in rows))]
    headings = {"name": "agent"} | {name: name for name in counts} | headings
    return [list(headings.values()), *([_cell(row, name) for name in headings] for row in rows)]


def _by_heading(measures: Measures, everyone: list[Results]) -> list[tuple[str, Measure]]:
    if isinstance(measures, Mapping):
        return list(measures.items())
    listed = [measures] if isinstance(measures, str) or callable(measures) else measures or []
    return [(heading_of(measure, everyone), measure) for measure in listed]


def _cell(row: Row, name: str) -> str:
    value = row.get(name, math.nan)
    if not isinstance(value, float):
        return " ".join(value.split()) if isinstance(value, str) else f"{value:,}"
    if math.isnan(value):
        return "-"
    low, high = (row.get(f"{name}_{end}", math.nan) for end in ("low", "high"))
    if not 1e-9 * abs(value) < (half := (high - low) / 2) < math.inf:
        return f"{value:.5g} ± 0" if math.isfinite(half) else f"{value:.5g}"
    digits = max(0, 1 - math.floor(math.log10(half)))  # two significant digits of the half-width
    form, half_form = (".4g", ".2g") if digits > 8 or abs(value) > 1e9 else [f",.{digits}f"] * 2
    if math.isclose(high - value, half, rel_tol=1e-3):
        return f"{value:{form}} ± {half:{half_form}}"
    return f"{value:{form}} [{low:{form}}; {high:{form}}]"


def notes(study: Study, confidence: float) -> list[str]:
    everyone, plan = list(study.values()), study.plan
    said = [
        f"± is the {percent(confidence)} confidence interval of the mean over runs. Online return is the "
        "mean over a run's episodes, exploration included."
    ]
    said += _at_most(_about_scores([each for each in everyone if each.scoring and each.ok.any()]))
    if not study.complete:
        done = sum(each.runs for each in everyone)
        said.append(f"Unfinished: {done:,} of {plan.runs * len(everyone):,} runs were carried out.")
    said += _at_most(failures(everyone)) + _at_most(_without_values(everyone))
    varied = dict.fromkeys(name for each in everyone for name in each.settings)
    measure = main_measure(everyone)
    return said + _at_most(
        [curve.note for name in varied for curve in _best_lines(study, name, measure) if curve.note]
    )


def _about_scores(everyone: list[Results]) -> list[str]:
    """What the exact columns mean."""
    said, several = [], len({each.scoring for each in everyone}) > 1
    for each in everyone:
        assert each.scoring
        whose = f"{each.name if mixes_discounts(everyone) else each.problem}: " if several else ""
        if each.has("greedy_value") and each.counted("greedy_value").any():
            said.append(whose + _meaning(each.scoring))
            if each.scoring.average and "optimal" in (best := each.baselines("greedy_value")):
                said.append(f"The optimal gain on {each.problem} is {best['optimal']:.5g} per step.")
        elif each.has("value_error"):
            said.append(f"{whose}Value error is against the exact values at gamma {each.scoring.gamma:g}.")
    for each in everyone:
        if each.scoring and (early := int((each.measure("steps")[each.ok] < each.scoring.map_from).sum())):
            said.append(f"{each.name}: {early:,} of {each.runs:,} runs ended before that map came.")
    return list(dict.fromkeys(said))


def _meaning(scoring: Scoring) -> str:
    policy = "the final policy (greedy, unless a stochastic one is learned)"
    if scoring.env:
        policy += f" on {scoring.env}"
    if scoring.average:
        text = f"Reward per step, the greedy value here, is the exact long-run mean under {policy}."
    elif scoring.limit:
        text = f"Greedy value is the exact return of {policy}, at gamma 1, "
        text += f"within the time limit of {scoring.limit:,} steps."
    else:
        text = f"Greedy value is the exact value of the start under {policy}, at gamma {scoring.gamma:g}."
    if scoring.map_from:
        text += f" All runs are scored on the map that comes at step {scoring.map_from:,}."
    return text


def mixes_discounts(everyone: list[Results]) -> bool:
    """Whether agents on one problem were scored at different discounts, as a folder of format 1 can be."""
    scored = [each for each in everyone if each.scoring]
    return len({(each.problem, each.scoring) for each in scored}) > len({each.problem for each in scored})


def _best_lines(study: Study, setting: str, measure: str) -> list[Sensitivity]:
    """The sensitivity curves that pass through an agent's best settings."""
    lines = []
    for best in study.best(measure).values():
        if setting in best.settings and best.ok.any() and not setting.startswith(OF_THE_ENV):
            others = {name: value for name, value in best.settings.items() if name != setting}
            by_env = study.select(best.agent, None, **others).sensitivity(setting, measure)
            lines += [line for line in by_env if len(by_env) == 1 or line.name.endswith(f" on {best.env}")]
    return lines


def main_measure(everyone: list[Results]) -> str:
    """Online return; for prediction, the final error; and if no episode ends, the total reward."""
    ran = [each for each in everyone if each.ok.any()]
    if ran and all(each.predicts and each.has("value_error") for each in ran):
        return "value_error"
    if not all(each.counted("mean_return").any() for each in ran):
        return "total_reward"
    means = [each.measure("mean_return")[each.ok].tolist() for each in ran]
    returns = {value for values in means for value in values if not math.isnan(value)}
    if len(ran) < 2 or len(returns) != 1 or returns.pop() <= 0:
        return "mean_return"
    # Where every episode wins the same prize, as in a maze, what differs is how soon. A run that finished
    # no episode has no mean length, but it does have a total.
    return "total_reward" if any(math.isnan(value) for values in means for value in values) else "mean_length"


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
    """Runs that went well and yet have no value, or an infinite one."""
    said = []
    for each in everyone:
        names = dict.fromkeys(["mean_return", "greedy_value", "value_error", *each.plan.metrics])
        for name in filter(each.has, names):
            counted, ok, heading = int(each.counted(name).sum()), int(each.ok.sum()), HEADINGS.get(name, name)
            if 0 < counted < ok:
                why = "finished no episode" if name == "mean_return" else "gave no value"
                runs = f"{ok - counted:,} run{'s' * (ok - counted > 1)}"
                said.append(f"{each.name}: the mean {heading} leaves out {runs} that {why}.")
            if infinite := int(np.isinf(each.measure(name)[each.ok]).sum()):
                advice = " A time limit, or a gamma below 1, would make it finite." * (name == "greedy_value")
                said.append(
                    f"{each.name}: the {heading} of {infinite:,} runs is infinite, as is the mean.{advice}"
                )
    return said


def _at_most(said: list[str]) -> list[str]:
    if len(said) <= MOST_NOTES:
        return said
    return [*said[:MOST_NOTES], f"And {len(said) - MOST_NOTES:,} more such."]


def text(study: Study) -> str:
    from gridrl_agents.core.printing import as_text

    headings, *rows = study.table()
    return "\n".join([as_text(headings, rows), *(textwrap.fill(note, 100) for note in study.notes())])
