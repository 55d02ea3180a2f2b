"""Stage 6: choose the demonstrations."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass

import pyarrow as pa

from fairjudge._progress import progress
from fairjudge.connectors._models import open_model
from fairjudge.connectors._scores import stored_scorer
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core._cost import Cost
from fairjudge.core._methods import METHODS, Problem
from fairjudge.core._prompts import Example, Prompt, Template
from fairjudge.settings import Settings
from fairjudge.tasks._jury import Pools
from fairjudge.tasks._stage import Data, load_split, stage
from fairjudge.tasks._wording import template_for

_VERSION = 1

_STEP_COLUMNS = pa.schema(
    [(name, pa.int64()) for name in ("step", "row_id")]
    + [(name, pa.float64()) for name in ("score", "accuracy", "gap", "positive_rate")]
    + [("prompts", pa.int64())]
)


@dataclass(frozen=True)
class Chosen:
    demonstrations: TableRef
    cost: Cost


@stage
def select(settings: Settings, data: Data, method: str, pools: Pools | None) -> Chosen:
    workspace, model = Workspace(settings.workspace), open_model(settings)
    template = template_for(settings, data.rows)
    pools = pools if METHODS[method].uses_jury else None
    inputs: list[object] = [data.texts, method, settings.k, settings.seed]
    if pools:
        inputs += [pools.candidates, model.key, asdict(template)]
        inputs += [settings.omega, settings.fairness, settings.search]
    table = TableRef.of("demonstrations", _VERSION, *inputs)
    if workspace.has(table):
        return Chosen(table, Cost())

    train = load_split(workspace, data, "train")
    jury, candidates = (
        train.positions(workspace.read(pool)["row_id"] if pool else [])
        for pool in ((pools.jury, pools.candidates) if pools else (None, None))
    )
    with ExitStack() as stack:
        score = stack.enter_context(stored_scorer(workspace, model, template.labels))
        bar = stack.enter_context(progress("Searching", 0)) if pools else None
        problem = Problem(
            score,
            template,
            examples=list(map(Example, train.texts, train.labels.tolist())),
            groups=train.groups,
            jury=jury,
            candidates=candidates,
            k=settings.k,
            omega=settings.omega,
            search=settings.search,
            seed=settings.seed,
            fairness=settings.fairness,
            on_progress=bar.update if bar else lambda done, total: None,
        )
        selection = METHODS[method].select(problem)
    steps = [
        {"step": number + 1, "row_id": train.row_ids[selection.rows[number]], **asdict(step)}
        for number, step in enumerate(selection.steps)
    ]
    workspace.write_note(table, {"warnings": score.warnings("search")})
    workspace.write(table.sibling("steps"), pa.Table.from_pylist(steps, _STEP_COLUMNS))
    workspace.write(table, train.ranked(selection.rows))
    return Chosen(table, score.cost)


def prompt_of(workspace: Workspace, template: Template, demonstrations: TableRef) -> Prompt:
    rows = workspace.read(demonstrations).to_pylist()
    return template.prompt([Example(row["text"], row["label"]) for row in rows])
