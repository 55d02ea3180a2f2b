"""What a fit leaves: the content of `result.json`, and that of `classifier.json`."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, cast

import polars as pl

from fairjudge.clock import now
from fairjudge.connectors.models.opening import READERS
from fairjudge.core.cost import Cost
from fairjudge.core.folds import FOLDS
from fairjudge.documents import Record, Result, RunCost
from fairjudge.fitting.defaults import spelled_out
from fairjudge.fitting.evaluating import Measured
from fairjudge.fitting.inspection import input_warnings
from fairjudge.fitting.job import Job
from fairjudge.fitting.selecting import Chosen, Tuned
from fairjudge.judge.sizes import choose_sizes
from fairjudge.model.file import SavedClassifier
from fairjudge.model.head import threshold_of
from fairjudge.model.problem import Selection, Setup
from fairjudge.report.advice import about_shortfalls, after_a_collapse
from fairjudge.report.summary import rows_noun
from fairjudge.report.verdict import with_verdict
from fairjudge.table.disclosures import disclosures
from fairjudge.table.sensitive import looks_like_age
from fairjudge.table.spelling import Reading
from fairjudge.table.table import Table
from fairjudge.verdicts.held_out import MAJORITY

RESULT_FORMAT = 1


@dataclass(frozen=True)
class Outcome:
    """All that the steps of a fit made."""

    started: float
    table: Table
    setup: Setup
    chosen: Mapping[str, Chosen]
    """By method."""
    measured: Measured
    tuned: Tuned | None = None


@dataclass(frozen=True)
class Fitted:
    """A finished fit."""

    saved: SavedClassifier
    result: Result
    table: Table
    answers: pl.DataFrame
    """The table of held-out answers."""


def result_of(job: Job, outcome: Outcome) -> Result:
    """Make `result.json`, but for the keys that only a recorded run can fill, such as `out`."""
    settings, method = job.settings, job.method
    setup, measured = outcome.setup, outcome.measured
    facts, judgement = outcome.table.facts, measured.judgement
    selection = outcome.chosen[settings.method].selection
    comparisons = {name: evaluation.figures() for name, evaluation in judgement.compared.items()}
    figures = comparisons.pop(settings.method)
    held_out = None
    if on_all := judgement.on_all_rows:
        held_out = {**on_all[settings.method].figures(), MAJORITY: on_all[MAJORITY].figures()}
    cross_validation = None
    if setup.is_cross_validated and judgement.confirmation:
        judged = judgement.confirmation["rows_by_source"].get("cross_validated", 0)
        cross_validation = {"folds": FOLDS, "judged": judged, "picked": int(setup.is_picked.sum())}
    predictor = selection.predictor(setup)
    columns = predictor.columns
    proxies, disclosed = disclosures(facts, columns)
    result: Any = {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "finished": now(),
        "settings": _settings_used(job, outcome),
        "mlflow_run_id": None,
        "out": None,
        "confirmation": judgement.confirmation,
        "data": outcome.table.summary(),
        "order_digest": facts.digest,
        "held_out": held_out,
        "person": facts.person,
        "shown_columns": columns,
        "proxies": proxies,
        "read_alike": [entry for entry in facts.read_alike if entry["column"] in predictor.alike],
        "model": measured.model,
        "model_settings": measured.model_settings,
        "embedder": measured.embedder,
        "entailment_model": measured.entailment_model,
        "tuning": [asdict(trial) for trial in outcome.tuned.trials] if outcome.tuned else [],
        "jury": setup.train.row_ids[selection.jurors].tolist(),
        "candidates": setup.train.row_ids[selection.candidates].tolist(),
        "steps": steps_of(selection, setup),
        "demonstrations": demonstrations_of(selection, setup),
        "cross_validation": cross_validation,
        "label_next": 0,
        "has_prompt": method.has_predictor(settings) and selection.asks_model,
        "has_classifier": method.has_predictor(settings),
        "offsets": selection.offsets,
        "threshold": threshold_of(selection.head, selection.offsets),
        "details": selection.details,
        **figures,
        "flips": measured.flips,
        "comparisons": comparisons,
        "differences": judgement.differences,
        "registry": None,
        "cost": _cost(outcome, settings.method),
    }
    judged_on = (judgement.on_all_rows or judgement.compared)[settings.method]
    shortfalls = about_shortfalls(judged_on, rows_noun(result))
    result["warnings"] = shortfalls + _warnings(job, outcome, result) + disclosed
    return cast(Result, with_verdict(result))


def classifier_of(job: Job, outcome: Outcome, result: Result) -> SavedClassifier:
    facts, selection = outcome.table.facts, outcome.chosen[job.settings.method].selection
    return SavedClassifier.of(
        selection.predictor(outcome.setup),
        source=facts.source,
        labels=facts.labels,
        reading=facts.reading or Reading(),
        columns=facts.columns,
        protected=facts.protected,
        model_settings=result["model_settings"],
        model_revision=result["model"]["revision"],
        readers=job.settings.model_dump(include=READERS),
        samples=outcome.measured.samples,
    ).with_result(result)


def demonstrations_of(selection: Selection, setup: Setup) -> list[Record]:
    """List each as the model sees it."""
    train = setup.train
    return [
        {
            "row_id": int(train.row_ids[row]),
            "text": example.text,
            "group": train.group_names[group],
            "label": example.label,
        }
        for row, (example, group) in zip(selection.rows, selection.shown(setup), strict=True)
    ]


def steps_of(selection: Selection, setup: Setup) -> list[Record]:
    """Trace a search: the row that each step added, and how the jury then voted."""
    train, steps = setup.train, []
    for number, step in enumerate(selection.steps, 1):
        figures = asdict(step)
        row = selection.candidates[figures.pop("candidate")]
        group, label = train.group_names[train.groups[row]], int(train.labels[row])
        added = {"row_id": int(train.row_ids[row]), "group": group, "label": label}
        steps.append({"step": number, **added, **figures})
    return steps


def _settings_used(job: Job, outcome: Outcome) -> Record:
    """List the settings with the values that were worked out, so that `run` can repeat them."""
    settings, confirmation = job.settings, outcome.measured.judgement.confirmation
    used = spelled_out(settings, outcome.table.facts).model_dump(mode="json", exclude={"defaults"})
    if job.method.takes_omega:
        sizes = choose_sizes(outcome.setup)
        used["jury_size"] = sizes.jury_size
        used["candidates"] = settings.candidates or sizes.candidates
    if confirmation and job.method.keeps_to_limit:
        used["max_gap"] = confirmation["max_gap"]
    return used


def _warnings(job: Job, outcome: Outcome, result: Result) -> list[str]:
    chosen, warnings = outcome.chosen[job.settings.method], []
    if job.method.is_blend:
        warnings += [
            f"It reads {name}. The law protects age in many uses; --drop leaves it out."
            for name in result["shown_columns"]
            if looks_like_age(name)
        ]
    warnings += outcome.measured.warnings
    if result["collapsed"] and not chosen.selection.head:
        may_calibrate = not job.method.fits_threshold
        warnings.append(after_a_collapse(job.settings, may_calibrate, result["metrics"]["auc"]))
    work = {name: method.plan(outcome.setup) for name, method in job.methods.items()}
    return warnings + input_warnings(job, outcome.table.facts, work) + chosen.warnings


def _cost(outcome: Outcome, method: str) -> RunCost:
    stages = {"tune": outcome.tuned.cost} if outcome.tuned else {}
    stages["select"] = sum((chosen.cost for chosen in outcome.chosen.values()), Cost())
    stages["evaluate"] = outcome.measured.cost
    total = sum(stages.values(), Cost())
    return {
        "prompts_scored": total.prompts_scored,
        "tokens_computed": total.tokens_computed,
        "seconds": round(time.time() - outcome.started, 1),
        "search_prompts": (outcome.tuned or outcome.chosen[method]).prompts_asked,
        "stages": {name: asdict(cost) for name, cost in stages.items()},
    }
