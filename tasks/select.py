"""Stage 6: choose the demonstrations."""

from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from fairjudge.connectors.models.embedders import open_embedder
from fairjudge.connectors.models.language_models import open_model
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.cost import Cost
from fairjudge.methods.calibration import calibration_prompts, with_centring
from fairjudge.methods.problem import Problem, Selection
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.problem import concept_model, problem_for, setup_for
from fairjudge.pipeline.wording import template_for
from fairjudge.settings import Settings
from fairjudge.tasks.jury import SearchTables
from fairjudge.tasks.stage import Data, load_split, methods_of, stage

_VERSION = 1

_ROW_COLUMNS = [("row_id", pa.int64()), ("group", pa.string()), ("label", pa.int64())]
_STEP_COLUMNS = pa.schema(
    [("step", pa.int64()), *_ROW_COLUMNS]
    + [(name, pa.float64()) for name in ("score", "accuracy", "gap", "positive_rate")]
    + [("prompts", pa.int64())]
)


@dataclass(frozen=True)
class Chosen:
    demonstrations: TableRef
    """Its siblings are `steps` and `jury`; its note has the prompt and the whole selection."""
    cost: Cost


@stage
def select(settings: Settings, data: Data, method: str, pools: SearchTables | None) -> Chosen:
    workspace, pools = Workspace(settings.workspace), pools if METHODS[method].uses_jury else None
    table = _name(settings, data, method, pools)
    if workspace.has(table):
        return Chosen(table, Cost())

    setup = setup_for(settings, data)
    jury, candidates = (
        setup.train.positions(workspace.read(pool)["row_id"] if pool else [])
        for pool in ((pools.jury, pools.candidates) if pools else (None, None))
    )
    setup = replace(setup, juror_count=len(jury), candidate_count=len(candidates))
    expected = METHODS[method].plan(setup).prompts + calibration_prompts(METHODS[method], setup)
    with problem_for(setup, data, f"Choosing with {method}", expected) as (problem, score):
        problem = replace(problem, jury=jury, candidates=candidates)
        selection = METHODS[method].select(problem)
        if METHODS[method].is_calibrated(settings):
            selection = with_centring(METHODS[method], problem, selection)
    embedder = open_embedder(settings) if METHODS[method].uses_embedder else None
    cut_off = embedder.warnings(problem.descriptions(problem.train)) if embedder else []
    note = {
        "selection": asdict(replace(selection, steps=[])),
        "prompt": asdict(selection.prompt(problem)),
        "prompts_asked": score.asked + selection.other_prompts,
        "embedder": embedder.description if embedder else None,
        "warnings": score.warnings("search") + cut_off,
    }
    workspace.write_note(table, note)
    _write(workspace, table, data, problem, selection)
    return Chosen(table, score.cost)


def select_each(settings: Settings, data: Data, pools: SearchTables | None) -> dict[str, Chosen]:
    return {method: select(settings, data, method, pools) for method in methods_of(settings)}


def selection_in(workspace: Workspace, demonstrations: TableRef) -> Selection:
    return Selection(**workspace.read_note(demonstrations)["selection"])


def _name(settings: Settings, data: Data, name: str, pools: SearchTables | None) -> TableRef:
    method = METHODS[name]
    own = {
        k: v for k, v in settings.model_dump(mode="json").items() if k.startswith(method.depends_on)
    }
    if method.is_calibrated(settings):
        own["calibrate"] = True
    return TableRef.of(
        "demonstrations",
        _VERSION,
        data.texts,
        [name, settings.k, settings.seed, own, asdict(template_for(settings, data.rows))],
        open_model(settings).key,
        pools and pools.candidates,
        method.uses_embedder and open_embedder(settings).key,
        own.get("fairicl_model") and concept_model(settings).key,
    )


def _write(
    workspace: Workspace, table: TableRef, data: Data, problem: Problem, selection: Selection
) -> None:
    train = load_split(workspace, data, "train")
    added = train.table(
        [problem.candidates[step.candidate] for step in selection.steps]
    ).to_pylist()
    steps = [
        {"step": number, **row, **asdict(step)}
        for number, (row, step) in enumerate(zip(added, selection.steps, strict=True), 1)
    ]
    workspace.write(table.sibling("steps"), pa.Table.from_pylist(steps, _STEP_COLUMNS))
    workspace.write(table.sibling("jury"), train.ranked(selection.jurors or problem.jury))
    rows, shown = train.ranked(selection.rows), selection.shown(problem)
    as_shown = {
        "text": [example.text for example, _ in shown],
        "group": [train.group_names[group] for _, group in shown],
    }
    for name, values in as_shown.items():
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(values, pa.string()))
    workspace.write(table, rows)
