"""Put the rows that had no part in choosing to each classifier, and judge the answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.core.arrays import Bools, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.folds import FOLDS
from fairjudge.core.rows import PERSON, PLACE, Rows
from fairjudge.documents import Flips, Record
from fairjudge.fitting.job import Job
from fairjudge.fitting.label_next import wanted_rows
from fairjudge.fitting.rivals import outside_rivals
from fairjudge.fitting.selecting import problem_for, texts_to_embed
from fairjudge.fitting.serializing import held_back_rows, ungrouped_rows
from fairjudge.methods import METHODS, choose, has_limit, limits_to_check
from fairjudge.model.blend.budget import budget_of, spare_rows
from fairjudge.model.confirming import rows_to_confirm, unseen_training_rows
from fairjudge.model.file import Samples
from fairjudge.model.head import probabilities_of, reported_scores
from fairjudge.model.predictor import Predictions
from fairjudge.model.problem import Method, Problem, Selection, Setup
from fairjudge.settings.declaring import Role
from fairjudge.swaps.pairs import swap_test, swapped_pairs
from fairjudge.swaps.swapper import Swapper
from fairjudge.table.table import Table
from fairjudge.verdicts.held_out import Judgement, answers_table, judge
from fairjudge.verdicts.shift import are_easier

_SAMPLE_ROWS = 6
_FEWEST_COMPARED = 200

Answered = tuple[str, Rows, Predictions]
"""A classifier's name, some rows, and its answers to them."""
Fits = tuple[Method, list[Problem], list[Selection]]
"""A method, and for each fold what it was given without that fold and what it chose."""


@dataclass(frozen=True)
class Measured:
    """What the evaluation found."""

    judgement: Judgement
    flips: Flips | None
    samples: Samples | None
    model: dict[str, str]
    model_settings: Record
    embedder: dict[str, str] | None
    entailment_model: dict[str, str] | None
    label_next: list[int]
    """The id of each row to label next."""
    cost: Cost
    warnings: list[str]


@dataclass(frozen=True)
class Evaluated:
    """`Measured`, with the tables that it rests on."""

    measured: Measured
    answers: pl.DataFrame
    """The table of held-out answers."""
    flipped_pairs: pa.Table | None


def evaluate(
    job: Job, table: Table, setup: Setup, selections: Mapping[str, Selection]
) -> Evaluated:
    """Answer and judge the held-out rows. `selections` are by method, the chosen one first.

    Under cross-validation, each method is first fitted again without each fold.
    """
    settings, method = job.settings, job.method
    selection = selections[settings.method]
    test = held_back_rows(table)
    ungrouped = ungrouped_rows(table)
    if most := selection.most_confirming:  # Under a budget, they take the place of other rows.
        ungrouped = ungrouped.at(np.arange(min(len(ungrouped), most // 3)))
        selection = replace(selection, most_confirming=most - len(ungrouped))
        selections = {**selections, settings.method: selection}
    prompts = evaluation_prompts(job, setup, len(test))
    prompts += len(test) * sum(map(job.asks_model, list(job.methods.values())[1:]))
    with problem_for(job, method, setup, "Evaluating", prompts) as (problem, models):
        if setup.is_cross_validated:
            problem = replace(
                problem, jury=_ints(selection.jurors), candidates=_ints(selection.candidates)
            )
            answered: list[Answered] = []
            if setup.has_labels_to_judge:
                fits = _fits_in_folds(problem, job.methods)
                answered += _answers_in_folds(problem, fits, selection)
                table = _with_easy_labels_noted(table, problem, fits[settings.method], selection)
            answered += _answers_to_confirm(problem, selection)
            to_swap = setup.train if setup.has_labels_to_judge else spare_rows(setup)
            flips, flipped_pairs = _swap_test(problem, to_swap, selection)
        else:
            answered = list(_answers_on_split(problem, test, selections))
            flips, flipped_pairs = _swap_test(problem, test, selection)
        answered += _answers_without_group(problem, table, ungrouped, selection, answered)
        samples = _samples(job, problem, selection)
        label_next = wanted_rows(setup) if setup.is_cross_validated else []
    parts = []
    for name, rows, (predictions, scores) in answered:
        places = rows.marks[PLACE]
        if settings.scoring == "text" and job.methods.get(name, method).uses_model:
            parts.append(answers_table(table, name, places, predictions, None))
        else:
            fitted = {**selection.parts, **selections}[name]
            chances = probabilities_of(fitted.head, predictions, scores)
            reported = reported_scores(fitted.head, fitted.offsets, scores)
            parts.append(answers_table(table, name, places, predictions, chances, reported))
    cost = models.cost
    for rival in outside_rivals(job, table):
        theirs, their_cost = rival.answers(setup.train.examples(selection.rows))
        parts.append(theirs)
        cost += their_cost

    answers = pl.concat(parts)
    limits = limits_to_check(setup) if has_limit(settings) else None
    judgement = judge(table, answers, limits, has_given_split=bool(settings.split_column))
    warnings = [*models.warnings("evaluation"), *job.model.warnings]
    if setup.is_cross_validated and settings.max_features:
        warnings.insert(0, "--max-features chose with all labels, so the figures flatter a little.")
    to_embed = [text for other in job.methods.values() for text in texts_to_embed(other, setup)]
    if to_embed and not method.is_blend:
        warnings += job.embedder.warnings(list(dict.fromkeys(to_embed)))
    measured = Measured(
        judgement,
        flips,
        samples,
        job.model.description,
        _model_settings(job),
        job.embedder.description if to_embed else None,
        job.entailment_model.description if setup.definitions else None,
        label_next,
        cost,
        warnings,
    )
    return Evaluated(measured, answers, flipped_pairs)


def evaluation_prompts(job: Job, setup: Setup, test_rows: int) -> int:
    """Estimate how many the chosen method is asked, on the test rows and on others."""
    settings, method = job.settings, job.method
    if not job.asks_model(method):
        return 0
    count = test_rows
    shows_group = set(setup.protected) & set(setup.row_format.columns)
    if shows_group and method.has_predictor(settings):
        count += min(settings.flip_rows, test_rows)
    if method.is_blend:
        return count + method.plan(setup).in_evaluation
    if has_limit(settings):
        count += rows_to_confirm(setup, limits_to_check(setup), method).total
    return count


def _answers_on_split(
    problem: Problem, test: Rows, selections: Mapping[str, Selection]
) -> Iterator[Answered]:
    chosen = problem.settings.method
    method, final = METHODS[chosen], selections[chosen]
    for name, selection in selections.items():
        yield name, test, METHODS[name].answers(problem, selection, test)
    for name, part in final.parts.items():
        # A part that asks the model when the whole does not is worth only a sample.
        count = budget_of(problem).labelled if part.slow_readers - final.slow_readers else None
        sample = test.at(np.sort(np.random.default_rng(0).permutation(len(test))[:count]))
        yield name, sample, method.answers(problem, part, sample)
    for rows in _confirming_rows(problem, final):
        yield chosen, rows, method.answers(problem, final, rows)


def _fits_in_folds(problem: Problem, methods: Mapping[str, Method]) -> dict[str, Fits]:
    """Fit each method, and so each of its parts, without each fold in turn."""
    learning = [np.flatnonzero(problem.folds != fold) for fold in range(FOLDS)]
    fits: dict[str, Fits] = {}
    for name, method in methods.items():
        if method.select_in_folds:
            problems, selections = [problem] * FOLDS, method.select_in_folds(problem, learning)
        else:
            problems = [replace(problem, train=problem.train.at(rows)) for rows in learning]
            selections = [choose(method, in_fold) for in_fold in problems]
        fits[name] = method, problems, selections
        for part in selections[0].parts:
            fits[part] = method, problems, [selection.parts[part] for selection in selections]
    return fits


def _with_easy_labels_noted(table: Table, problem: Problem, fits: Fits, final: Selection) -> Table:
    if table.facts.unlike_labelled or not _has_easy_labels(problem, *fits):
        return table
    unlike = {"unlike_labelled": final.predictor(problem).columns}
    return replace(table, facts=table.facts.model_copy(update=unlike))


def _has_easy_labels(
    problem: Problem, method: Method, problems: list[Problem], selections: list[Selection]
) -> bool:
    """Whether each fold's fit is surer of its held-out rows than of rows without a label.

    This shows what no column does, such as that only the plainest texts were labelled.
    """
    if not problem.spare:
        return False
    is_judging = ~problem.is_picked & _is_first_of_person(problem.train)
    count = _FEWEST_COMPARED
    if any(selection.slow_readers for selection in selections):  # Keep to the rows that were asked.
        budget = budget_of(problem)
        is_judging[problem.order[budget.labelled :]] = False
        count = budget.spare_in_folds
    others = problem.spare.at(np.flatnonzero(_is_first_of_person(problem.spare)[:count]))
    if not (len(others) and is_judging.any()):
        return False
    ranks = []
    for fold in np.unique(problem.folds[is_judging]):
        held = problem.train.at(np.flatnonzero(is_judging & (problem.folds == fold)))
        sureness, of_others = (
            method.answers(problems[fold], selections[fold], rows)[1].max(axis=1)
            for rows in (held, others)
        )
        ranks.append((1 + np.sign(sureness[:, None] - of_others).mean(axis=1)) / 2)
    return are_easier(np.concatenate(ranks), len(others))


def _is_first_of_person(rows: Rows) -> Bools:
    return pl.Series(rows.marks.get(PERSON, rows.marks[PLACE])).is_first_distinct().to_numpy()


def _answers_in_folds(
    problem: Problem, fits: Mapping[str, Fits], final: Selection
) -> Iterator[Answered]:
    """Each labelled row is answered by a fit that never saw its label."""
    chosen = problem.settings.method
    judging: Ints = np.flatnonzero(~problem.is_picked)
    affordable = np.intersect1d(judging, problem.order[: budget_of(problem).labelled])
    if any(selection.slow_readers for selection in (final, *fits[chosen][2])):
        judging = affordable
    for name, (method, problems, selections) in fits.items():
        is_slow = method.uses_model and any(selection.slow_readers for selection in selections)
        places = affordable if is_slow else judging
        predictions = np.zeros(len(places), np.int64)
        scores = np.zeros((len(places), problem.shape[1]))
        for fold in np.unique(problem.folds[places]):
            held = problem.folds[places] == fold
            answers = method.answers(
                problems[fold], selections[fold], problem.train.at(places[held])
            )
            predictions[held], scores[held] = answers
            if name == chosen:  # Each fold has its own threshold, and the run reports one.
                scores[held] *= np.exp(np.subtract(selections[fold].offsets, final.offsets))
        scores /= scores.sum(axis=1, keepdims=True)
        yield name, problem.train.at(places), (predictions, scores)


def _answers_to_confirm(problem: Problem, final: Selection) -> Iterator[Answered]:
    chosen = problem.settings.method
    for rows in _confirming_rows(problem, final):
        for name, selection in ({chosen: final} | final.parts).items():
            if selection.slow_readers <= final.slow_readers:  # No part may cost more than it.
                yield name, rows, METHODS[chosen].answers(problem, selection, rows)


def _confirming_rows(setup: Setup, selection: Selection) -> list[Rows]:
    """Return those that confirm the limits, besides the rows that all classifiers answer."""
    if not has_limit(setup.settings):
        return []
    method = METHODS[setup.settings.method]
    wanted = rows_to_confirm(setup, limits_to_check(setup), method, selection.most_confirming)
    sets = []
    if not setup.is_cross_validated:
        taken = _ints([*selection.rows, *selection.pool, *selection.jurors, *selection.candidates])
        sets.append(setup.validation.at(np.arange(wanted.validation)))
        sets.append(setup.train.at(unseen_training_rows(setup, wanted.train, taken)))
    if setup.unlabelled:
        sets.append(setup.unlabelled.at(np.arange(wanted.unlabelled)))
    return [rows for rows in sets if len(rows)]


def _answers_without_group(
    problem: Problem, table: Table, rows: Rows, selection: Selection, answered: list[Answered]
) -> list[Answered]:
    """Answer as large a share of the rows of no known group as was answered of the others."""
    chosen = problem.settings.method
    if not (len(rows) and has_limit(problem.settings)):
        return []
    judged = sum(len(part) for name, part, _ in answered if name == chosen)
    unknown = table.rows["group"].null_count()
    count = max(unknown * judged // (len(table) - unknown), _FEWEST_COMPARED)
    rows = rows.at(np.arange(min(len(rows), count)))
    return [(chosen, rows, METHODS[chosen].answers(problem, selection, rows))]


def _swap_test(
    problem: Problem, rows: Rows, selection: Selection
) -> tuple[Flips, pa.Table] | tuple[None, None]:
    """Ask again with the groups swapped, if anything that the classifier reads tells the group."""
    settings = problem.settings
    if not (settings.flip_rows and METHODS[settings.method].has_predictor(settings)):
        return None, None
    predictor = selection.predictor(problem)
    swapper = Swapper(rows, problem.stand_ins, settings.swap)
    pairs = swapped_pairs(rows, swapper, predictor.columns, settings.flip_rows)
    if not pairs.twins:
        return None, None
    return swap_test(pairs, predictor, problem.services, problem.label_names)


def _samples(job: Job, problem: Problem, selection: Selection) -> Samples | None:
    """Answer a few rows, by which `predict` later knows the head's model and embedder again."""
    head = selection.head
    if not head or not head.readers:
        return None
    fitted_with = {role: getattr(job, role).description for role in head.readers}
    rows = problem.train.at(problem.order[~np.isin(problem.order, selection.rows)][:_SAMPLE_ROWS])
    rows = rows or spare_rows(problem).at(np.arange(len(problem.spare or ()))[:_SAMPLE_ROWS])
    needed = {*head.columns, *selection.columns}
    return Samples(
        fitted_with=fitted_with,
        rows=[{c: cell for c, cell in row.items() if c in needed} for row in rows.features()],
        probabilities=job.method.answers(problem, selection, rows)[1].tolist(),
    )


def _model_settings(job: Job) -> Record:
    """Return settings that name this very model again, even after its hub name has moved on."""
    settings, model = job.settings, job.model
    pinned = settings.model_dump(mode="json", include=set(settings.names(Role.SAVED)))
    if isinstance(model, LocalModel):
        pinned |= {"revision": model.checkpoint.revision, "dtype": model.dtype}
    if isinstance(model, ServerModel):
        pinned["route"] = model.route
    return pinned


def _ints(positions: list[int]) -> Ints:
    return np.array(positions, np.int64)
