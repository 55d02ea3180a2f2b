"""Answer the held-out rows with each method's classifier, and store the figures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.stored_models import ModelOwner
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.cost import Cost
from fairjudge.core.rows import Rows
from fairjudge.countdown import countdown
from fairjudge.documents import Flips, Record
from fairjudge.methods import METHODS, has_limit, is_cross_validated
from fairjudge.model.file import Samples
from fairjudge.model.problem import Problem, Selection
from fairjudge.pipeline.evaluate.cross_validation import answer_in_folds
from fairjudge.pipeline.evaluate.held_out import answer_held_out_rows, extra_prompts
from fairjudge.pipeline.evaluate.judging_rows import confirm_sets, held_out_table
from fairjudge.pipeline.evaluate.label_next import LABEL_NEXT
from fairjudge.pipeline.evaluate.measuring import evaluate_held_out, evaluate_outputs
from fairjudge.pipeline.evaluate.outside_rivals import EarlierRun, PromptRival
from fairjudge.pipeline.evaluate.tables import metrics_table, store_predictions
from fairjudge.pipeline.predict.stage import apply_saved
from fairjudge.pipeline.records import (
    HELD_OUT,
    Data,
    Measured,
    MetricsNote,
    SearchTables,
    SelectionNote,
    TextsNote,
)
from fairjudge.pipeline.select.problem import problem_for, setup_for
from fairjudge.pipeline.select.stage import seated_rows
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.pipeline.serialize.stage import template_for
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.swaps.pairs import FLIPPED_PAIRS, swap_test, swapped_pairs
from fairjudge.swaps.swapper import Swapper
from fairjudge.tasks.job import Job

_VERSION = 2
_SAMPLE_ROWS = 6


def store_evaluation(
    job: Job, data: Data, demonstrations: dict[str, TableRef], search: SearchTables | None
) -> Measured:
    """`demonstrations` has a table for each method, the chosen one first."""
    settings, workspace, model = job.settings, job.workspace, job.model
    countdown().begin("evaluate")
    chosen = [(name, table.key) for name, table in demonstrations.items()]
    extras = settings.for_digest(settings.names(Role.EVALUATION))
    if has_limit(job.settings):
        extras |= settings.model_dump(include=set(settings.names(Role.LIMIT)))
        extras["unlabelled"] = data.unlabelled and data.unlabelled.key
    # Under cross-validation, each training row is a test row in its turn.
    test = load_split(workspace, data, "train" if job.is_cross_validated else "test")
    if rivals := outside_rivals(job, data, test):
        extras["rivals"] = {title: rival.key for title, rival in rivals.items()}
    if data.copies > 1:
        extras["copies"] = data.copies
    swapper = Swapper(test, workspace.read_note(data.texts, TextsNote).stand_ins, settings.swap)
    extras["swap"] = swapper.key
    model_settings = _model_settings(settings, model)
    table = TableRef.of("metrics", _VERSION, model.key, model_settings, chosen, extras)
    if workspace.has_with_note(table, "predictions", "comparisons"):
        return Measured(table, Cost())

    selections = {
        name: workspace.read_note(one, SelectionNote).selection
        for name, one in demonstrations.items()
    }
    own, setup = selections[settings.method], setup_for(job, data)
    jury, candidates = seated_rows(workspace, setup, search if job.method.uses_jury else None)
    setup = replace(setup, juror_count=len(jury), candidate_count=len(candidates))
    prompts = len(test) * sum(method.uses_model for method in job.methods.values())
    if job.method.select_on_parts:  # Its bar counts only the prompts that are new.
        work = job.method.plan(setup)
        prompts = work.in_evaluation + (0 if job.is_cross_validated else prompts)
    prompts += extra_prompts(setup, test, settings.flip_rows)
    with problem_for(job, job.method, setup, data, "Evaluating", prompts) as (problem, models):
        if job.is_cross_validated:
            answered = answer_in_folds(problem, job.methods, own)
        else:
            taken = np.union1d(jury, candidates)
            answered = answer_held_out_rows(problem, test, selections, taken)
        flips, flipped = _swap_test(problem, test, own, swapper, settings.flip_rows)
        samples = _samples(job, problem, own)
    outputs, cost = dict(answered.outputs), models.cost
    for name, method in job.methods.items():
        if settings.scoring == "text" and method.uses_model:
            outputs[name] = outputs[name]._replace(probabilities=None)
    for title, rival in rivals.items():
        outputs[title], theirs = rival.answers(setup.train.at(np.array(own.rows, np.int64)))
        cost += theirs
    evaluations = evaluate_outputs(setup, test, outputs, answered.unlabelled)
    confirming = answered.confirming
    if settings.scoring == "text" and job.method.uses_model:
        confirming = {name: replace(one, probabilities=None) for name, one in confirming.items()}
    note = MetricsNote(
        methods=evaluations,
        held_out=evaluate_held_out(setup, confirming) if "test" in confirming else {},
        confirmation=confirm_sets(setup, confirming) if confirming else None,
        flips=flips,
        model=model.description,
        model_settings=model_settings,
        warnings=[*_what_flatters(settings), *models.warnings("evaluation"), *model.warnings],
        samples=samples,
    )
    siblings = {LABEL_NEXT: answered.label_next, FLIPPED_PAIRS: flipped}
    siblings[HELD_OUT] = held_out_table(setup, confirming) if confirming else None
    for name, content in siblings.items():
        if content is not None:
            workspace.write(table.sibling(name), content)
    as_shown = replace(test, texts=own.texts(setup, test))
    store_predictions(workspace, table, as_shown, outputs, setup.shape[1])
    workspace.write_note(table, note)
    workspace.write(table, metrics_table(evaluations))
    return Measured(table, cost)


def outside_rivals(job: Job, data: Data, test: Rows) -> dict[str, PromptRival | EarlierRun]:
    """Refuses one that cannot be compared. No model is asked."""
    found: dict[str, PromptRival | EarlierRun] = {}
    for title, path in job.outside_rivals.items():
        if (folder := copy_or_original(path)).is_dir():
            apply = partial(apply_saved, job)
            found[title] = EarlierRun(job.workspace, job.settings, data.rows, test, folder, apply)
        else:
            template = template_for(job.changed(prompt=path, instruction=None), data.rows)
            found[title] = PromptRival(job.workspace, job, template, test, job.settings.scoring)
    return found


def _what_flatters(settings: Settings) -> Iterator[str]:
    if is_cross_validated(settings) and settings.max_features:
        yield "--max-features chose with all labels, so the figures flatter a little."


def _swap_test(
    problem: Problem, rows: Rows, selection: Selection, swapper: Swapper, most: int
) -> tuple[Flips, pa.Table] | tuple[None, None]:
    """None if nothing that the classifier reads tells the group."""
    if not (most and METHODS[problem.settings.method].has_predictor(problem.settings)):
        return None, None
    predictor = selection.predictor(problem)
    if not (pairs := swapped_pairs(rows, swapper, predictor.columns, most)).twins:
        return None, None
    return swap_test(pairs, predictor, problem.services, problem.label_names)


def _samples(models: ModelOwner, problem: Problem, selection: Selection) -> Samples | None:
    """None unless a head reads a model or an embedder."""
    head, fitted_with = selection.head, {}
    if head and head.reads_margins:
        fitted_with["model"] = models.model.description
    if head and head.embedded:
        fitted_with["embedder"] = models.embedder.description
    if not head or not fitted_with:
        return None
    rows = problem.train.at(problem.order[~np.isin(problem.order, selection.rows)][:_SAMPLE_ROWS])
    needed = {*head.columns, *selection.columns}
    return Samples(
        fitted_with=fitted_with,
        rows=[{c: cell for c, cell in row.items() if c in needed} for row in rows.features()],
        probabilities=METHODS[problem.settings.method]
        .answers(problem, selection, rows)[1]
        .tolist(),
    )


def _model_settings(settings: Settings, model: Model) -> Record:
    """Settings that name this very model again, even after its hub name has moved on."""
    pinned = settings.for_digest(settings.names(Role.SAVED))
    if isinstance(model, LocalModel):
        pinned |= {"revision": model.checkpoint.revision, "dtype": model.dtype}
    if isinstance(model, ServerModel):
        pinned["route"] = model.route
    return pinned
