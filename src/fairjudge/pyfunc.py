"""The loader that the MLflow model of every run names. Stored models need it to stay here."""

from typing import Any

from fairjudge.classifier import Classifier

__all__: list[str] = []


def _load_pyfunc(data_path: str, model_config: dict[str, Any] | None = None) -> Classifier:
    """`model_config` takes the settings of `fairjudge.load`."""
    return Classifier(data_path, **{k: v for k, v in (model_config or {}).items() if v is not None})
