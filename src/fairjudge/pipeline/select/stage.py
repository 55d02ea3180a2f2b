"""Run one method's search, and store what it chose."""

from dataclasses import asdict, replace

import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.arrays import Ints
from fairjudge.core.cost import Cost
from fairjudge.countdown import countdown
from fairjudge.judge.calibration import calibration_prompts, choose
from fairjudge.methods import METHODS
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.problem import Problem, Selection, Setup
from fairjudge.pipeline.records import Chosen, Data, SearchTables, SelectionNote
from fairjudge.pipeline.select.problem import problem_for, setup_for
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.pipeline.serialize.stage import template_for
from fairjudge.tasks.job import Job

_ROW_COLUMNS = [("row_id", pa.int64()), ("group", pa.string()), ("label", pa.int64())]
_STEP_COLUMNS = pa.schema(
    [("step", pa.int64()), *_ROW_COLUMNS]
    + [(name, pa.float64()) for name in ("score", "accuracy", "gap", "positive_rate")]
    + [("prompts", pa.int64())]
)


def store_selection(job: Job, data: Data, method_name: str, search: SearchTables | None) -> Chosen:
    """`search` is used only by a method with a jury."""
    workspace, method = job.workspace, METHODS[method_name]
    countdown().begin(f"select {method_name}")
    search = search if method.uses_jury else None
    table = _table_for(job, data, method_name, search)
    if workspace.has_with_note(table, "steps", "jury"):
        return Chosen(table, Cost())

    setup = setup_for(job, data)
    jury, candidates = seated_rows(workspace, setup, search)
    setup = replace(setup, juror_count=len(jury), candidate_count=len(candidates))
    title, expected = f"Choosing with {method_name}", method.plan(setup).prompts
    expected += calibration_prompts(method, setup)
    with problem_for(job, method, setup, data, title, expected) as (problem, models):
        problem = replace(problem, jury=jury, candidates=candidates)
        selection = choose(method, problem)

    warnings = models.warnings("search")
    if method.uses_embedder:
        warnings += job.embedder.warnings(problem.descriptions(problem.train))
    has_embedder = method.uses_embedder or bool(selection.head and selection.head.embedded)
    note = SelectionNote(
        selection=replace(selection, steps=[]),
        prompt=selection.prompt(problem),
        prompts_asked=models.asked + selection.other_prompts,
        embedder=job.embedder.description if has_embedder else None,
        warnings=warnings,
    )
    workspace.write_note(table, note)
    _write(workspace, table, data, problem, selection)
    return Chosen(table, models.cost)


def seated_rows(
    workspace: Workspace, setup: Setup, search: SearchTables | None
) -> tuple[Ints, Ints]:
    """The jury and the candidates, as positions among the training rows."""
    if not search:
        return setup.train.positions([]), setup.train.positions([])
    jury, candidates = (workspace.read(one)["row_id"] for one in (search.jury, search.candidates))
    return setup.train.positions(jury), setup.train.positions(candidates)


def reads_prose(job: Job, data: Data) -> bool:
    """Whether a blend would need the embedder."""
    return budget_of(setup_for(job, data)).has_prose


def _table_for(job: Job, data: Data, name: str, search: SearchTables | None) -> TableRef:
    settings, method = job.settings, METHODS[name]
    choices, template = method.choices(settings), template_for(job, data.rows)
    trains_another_model = method.weights_setting and choices[method.weights_setting]
    if "max_gap" in method.depends_on:
        # How far under the limit it aims depends on the rows that will confirm it.
        choices["unlabelled"] = data.unlabelled and data.unlabelled.key
    if job.method.select_on_parts:  # Then only half of the unlabelled rows confirm.
        choices["few_labels"] = [job.is_cross_validated, data.suggested, data.picked]
    if method.select_on_parts:
        choices["embedder"] = job.embedder.key if reads_prose(job, data) else None
    if method.is_users:
        choices["code"] = job.user_method(name).revision
    if method.chooses_columns:
        choices["may_drop_columns"] = settings.max_features is not None
    return TableRef.of(
        "demonstrations",
        method.version,
        data.texts,
        [name, settings.k, settings.seed, choices, asdict(template)],
        job.model.key,
        search.candidates if search else None,
        job.embedder.key if method.uses_embedder else False,
        job.model_to_train(method).key if trains_another_model else None,
    )


def _write(
    workspace: Workspace, table: TableRef, data: Data, problem: Problem, selection: Selection
) -> None:
    train = load_split(workspace, data, "train")
    candidates = selection.candidates or problem.candidates
    added = train.table([candidates[step.candidate] for step in selection.steps]).to_pylist()
    steps = [
        {"step": number, **row, **asdict(step)}
        for number, (row, step) in enumerate(zip(added, selection.steps, strict=True), 1)
    ]
    workspace.write(table.sibling("steps"), pa.Table.from_pylist(steps, _STEP_COLUMNS))
    workspace.write(table.sibling("jury"), train.ranked(selection.jurors or problem.jury))
    if selection.candidates:
        workspace.write(table.sibling("candidates"), train.ranked(selection.candidates))
    rows, shown = train.ranked(selection.rows), selection.shown(problem)
    as_shown = {
        "text": [example.text for example, _ in shown],
        "group": [train.group_names[group] for _, group in shown],
    }
    for name, values in as_shown.items():
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(values, pa.string()))
    workspace.write(table, rows)
