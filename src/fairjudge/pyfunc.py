"""The loader that the MLflow model of every run names. Stored models need it to stay here."""

import json
import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.sources import PYTHON_PREFIX
from fairjudge.connectors.store.files import read_json_if_whole
from fairjudge.connectors.tracking.packaging import CODE_FOLDER, VERSION_FILE
from fairjudge.errors import InputError

__all__: list[str] = []


class _BadRequest(MlflowException, InputError):  # type: ignore[misc]
    """MLflow's server shows the message of its own kind of error, and a traceback for any other."""


class _Served(Classifier):
    """Each reply also names the threshold and the version."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        code = str(folder / CODE_FOLDER)
        super().__init__(folder, open_models=OpenModels([code]), **settings)
        self._identity: Mapping[str, Any] = read_json_if_whole(folder / VERSION_FILE) or {}
        sys.path.insert(0, code)
        try:
            # They are imported at once, so that a server that could never answer does not start.
            for role in self.saved.roles:
                if str(getattr(self.settings, role)).startswith(PYTHON_PREFIX):
                    getattr(self.models, role)
        finally:
            sys.path.remove(code)

    def predict(self, rows: Any, params: dict[str, Any] | None = None, *, reasons: int = 0) -> Any:
        """MLflow gives a request's `params`, in which `reasons` may be."""
        try:
            # A server hands bare values over as NumPy's, and those must never name a file.
            if isinstance(rows, np.ndarray | np.generic):
                raise InputError("Give each row as an object with its columns' names.")
            answers = super().predict(rows, reasons=(params or {}).get("reasons", reasons))
        except InputError as error:
            raise _BadRequest(str(error), INVALID_PARAMETER_VALUE) from error
        named = {"threshold": self.threshold}
        named |= {name: self._identity.get(name) for name in ("version", "run_id")}
        if isinstance(answers, pl.DataFrame):
            return answers.with_columns(**{name: pl.lit(value) for name, value in named.items()})
        # JSON has null, but no NaN.
        for name in answers.columns[answers.isna().any()]:
            answers[name] = answers[name].astype(object).where(answers[name].notna(), None)
        return answers.assign(**named)


@cache
def _leave_checks_to_us() -> None:
    """MLflow would refuse the number 7 for a column of text, and drop a column named in capitals.

    No signature avoids both and still lets a server take CSV. So for our models, and only for ours,
    the rows go unchanged to `Classifier.predict`, which checks them itself.
    """
    import mlflow.pyfunc

    enforce = mlflow.pyfunc._enforce_schema

    def unless_ours(rows: Any, schema: Any, flavor: str | None = None) -> Any:
        return rows if flavor == __name__ else enforce(rows, schema, flavor)

    mlflow.pyfunc._enforce_schema = unless_ours


def _load_pyfunc(data_path: str, model_config: dict[str, Any] | None = None) -> Classifier:
    """`model_config` takes the settings of `fairjudge.load`."""
    _leave_checks_to_us()
    given = {name: value for name, value in (model_config or {}).items() if value is not None}
    # MLflow passes on only the keys that a model was logged with, and not every model has this one.
    overrides = json.loads(os.environ.get("MLFLOW_PYFUNC_INFERENCE_CONFIG") or "{}")
    given.setdefault("anyway", overrides.get("anyway", False))
    return _Served(Path(data_path), given)
