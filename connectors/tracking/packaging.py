"""A run's classifier as an MLflow model, which `fairjudge.pyfunc` loads."""

import json
import tempfile
import warnings
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.models.module_files import copy_module
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import open_client
from fairjudge.model.answer_table import probability_columns
from fairjudge.model.file import SavedClassifier
from fairjudge.model.scorecard import text_columns
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role

CODE_FOLDER = "code"
VERSION_FILE = "version.json"

_SCORECARD_PACKAGES = (
    *("mlflow-skinny", "numpy", "pandas", "polars", "pyarrow", "pydantic", "rich", "requests"),
    *("tenacity", "filelock", "fsspec", "universal-pathlib", "platformdirs", "psutil"),
    "charset-normalizer",
)
_OUTPUTS = {
    "row_id": "long",
    "prediction": "long",
    "probability": "double",
    "answer": "string",
    "score": "double",
    "answer_note": "string",
    "threshold": "double",
    "version": "long",
    "run_id": "string",
}


def log_model(workspace: Workspace, run_id: str, saved: SavedClassifier) -> None:
    """Log the pyfunc model `runs:/RUN_ID/model`."""
    with tempfile.TemporaryDirectory() as folder:
        model = save_model(Path(folder), run_id, saved)
        open_client(workspace).log_artifacts(run_id, str(model), "model")


def save_model(folder: Path, run_id: str, saved: SavedClassifier) -> Path:
    import mlflow.pyfunc

    data = folder / "classifier"
    saved.write(data)
    (data / VERSION_FILE).write_text(json.dumps({"run_id": run_id}))
    for role in saved.roles:
        copy_module(saved.model_settings[role], data / CODE_FOLDER)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="mlflow")
        mlflow.pyfunc.save_model(
            str(folder / "model"),
            loader_module="fairjudge.pyfunc",
            data_path=str(data),
            model_config=dict.fromkeys([*Settings.names(Role.AT_LOAD), "anyway"]),
            pip_requirements=requirements(saved),
            signature=_signature(saved),
            input_example=_example(saved),
        )
    return folder / "model"


def _signature(saved: SavedClassifier) -> Any:
    """Every input is text, so that a server keeps 01234 as written."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    inputs = [ColSpec("string", name, name in saved.needed_columns) for name in saved.columns]
    outputs = [ColSpec(kind, name, name == "row_id") for name, kind in _OUTPUTS.items()]
    outputs += [ColSpec("double", name, False) for name in probability_columns(saved.labels)]
    params = [ParamSpec("reasons", "long", 0)]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))


def _example(saved: SavedClassifier) -> Any:
    """Make up one row, so that the model's description holds no real one."""
    import pandas as pd

    row = {}
    for name in saved.needed_columns:
        facts = saved.columns[name]
        row[name] = (facts.groups or ["1000" if facts.kind == "number" else "example"])[0]
    return pd.DataFrame([row])


def requirements(saved: SavedClassifier) -> list[str]:
    """Pin the installed packages that it needs.

    fairjudge is named by its repository, since on PyPI it is not ours. A scorecard leaves it out,
    because pip would bring all its other packages with it.
    """
    if saved.head and not saved.roles:
        names = list(_SCORECARD_PACKAGES)
        if text_columns(saved.head):
            names.append("scikit-learn")
        if saved.source in DATASETS:
            names.append("duckdb")
        return list(map(_pinned, names))
    package = distribution("fairjudge")
    declared = [Requirement(line) for line in package.requires or []]
    lines = [_pinned(requirement.name) for requirement in declared if not requirement.marker]
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and "@" not in origin["url"]:
        lines.append("fairjudge @ {vcs}+{url}@{commit_id}".format(**origin, **origin["vcs_info"]))
    return lines


def _pinned(name: str) -> str:
    return f"{name}=={version(name).partition('+')[0]}"
