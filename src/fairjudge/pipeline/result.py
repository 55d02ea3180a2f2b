"""The content of `result.json`."""

import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.cost import Cost
from fairjudge.core.search.threshold import positive_threshold
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.columns import shown_columns
from fairjudge.pipeline.sizes import Sizes
from fairjudge.settings import Settings
from fairjudge.tasks.evaluate import Measured
from fairjudge.tasks.ingest import summary_of
from fairjudge.tasks.jury import SearchTables
from fairjudge.tasks.select import Chosen
from fairjudge.tasks.stage import Data
from fairjudge.tasks.tune import Tuned

RESULT_FORMAT = 1
_USEFUL_AUC = 0.6


@dataclass(frozen=True)
class Outcome:
    """All that the stages before `record` made."""

    run_id: str
    started: float
    data: Data
    sizes: Sizes
    tuned: Tuned | None
    pools: SearchTables | None
    chosen: dict[str, Chosen]
    measured: Measured


def result_of(settings: Settings, outcome: Outcome, out: Path) -> dict[str, Any]:
    workspace, pools, tuned = Workspace(settings.workspace), outcome.pools, outcome.tuned
    measured = workspace.read_note(outcome.measured.metrics)
    own = measured["methods"].pop(settings.method)
    demonstrations = outcome.chosen[settings.method].demonstrations
    note = workspace.read_note(demonstrations)
    selection, method = note["selection"], METHODS[settings.method]
    worked_out: dict[str, Any] = {}
    if pools:
        sizes = outcome.sizes
        worked_out = {
            "jury_size": sizes.jury_size,
            "candidates": settings.candidates or sizes.candidates,
        }
    if confirmation := measured["confirmation"]:
        worked_out["max_gap"] = confirmation["max_gap"]

    embedder = workspace.read_note(pools.embeddings) if pools else note["embedder"]
    cut_off = embedder.pop("warnings", []) if embedder else []

    def row_ids(table: TableRef) -> list[int]:
        ids: list[int] = workspace.read(table)["row_id"].to_pylist()
        return ids

    stages = {
        **({"tune": tuned.cost} if tuned else {}),
        "select": sum((chosen.cost for chosen in outcome.chosen.values()), Cost()),
        "evaluate": outcome.measured.cost,
    }
    return {
        "format": RESULT_FORMAT,
        "version": version("fairjudge"),
        "settings": settings.model_dump(mode="json") | worked_out,
        "mlflow_run_id": outcome.run_id,
        "out": str(out),
        "verdict": measured["verdict"],
        "confirmation": confirmation,
        "data": summary_of(workspace, outcome.data.rows),
        "shown_columns": list(shown_columns(settings, outcome.data.rows)),
        "model": measured["model"],
        "model_settings": measured["model_settings"],
        "embedder": embedder,
        "tuning": [asdict(trial) for trial in tuned.trials] if tuned else [],
        "jury": row_ids(demonstrations.sibling("jury")),
        "candidates": row_ids(pools.candidates) if pools and method.uses_jury else [],
        "steps": workspace.read(demonstrations.sibling("steps")).to_pylist(),
        "demonstrations": workspace.read(demonstrations).drop_columns("position").to_pylist(),
        "has_prompt": method.has_prompt(settings),
        "offsets": selection["offsets"],
        "threshold": positive_threshold(selection["offsets"]),
        "details": selection["details"],
        **_shown(own),
        "flips": measured["flips"],
        "comparisons": {name: _shown(other) for name, other in measured["methods"].items()},
        "registry": None,
        "cost": {
            **asdict(sum(stages.values(), Cost())),
            "seconds": round(time.time() - outcome.started, 1),
            "search_prompts": tuned.prompts_asked if tuned else note["prompts_asked"],
            "stages": {name: asdict(cost) for name, cost in stages.items()},
        },
        "warnings": [
            *measured["warnings"],
            *([_after_a_collapse(settings, own["metrics"]["auc"])] if own["collapsed"] else []),
            *workspace.read_note(outcome.data.texts)["warnings"],
            *outcome.sizes.warnings,
            *note["warnings"],
            *(warning for warning in cut_off if warning not in note["warnings"]),
        ],
    }


def _shown(evaluation: dict[str, Any]) -> dict[str, Any]:
    return {key: evaluation[key] for key in ("metrics", "intervals", "groups", "collapsed")}


def _after_a_collapse(settings: Settings, auc: float | None) -> str:
    """What to try next, likeliest first, leaving out what this run already does."""
    steps = []
    if not settings.calibrate and not METHODS[settings.method].fits_threshold:
        steps.append("--calibrate, which centres the votes")
    if settings.template != "pattern":
        steps.append("--template pattern, which small models read best")
    if not settings.max_features:
        steps.append("--max-features 6, to show fewer columns")
    steps.append("other --label-words, or a larger --model")
    cause = ""
    if auc is not None and auc >= _USEFUL_AUC:
        cause = f"The model does rank the rows (AUC {auc:.2f}), but leans to one answer. "
    return f"{cause}To get past the collapse, try {'; '.join(steps)}."
