"""Find the few-shot demonstrations that make a language model an accurate and fair classifier.

The names in `__all__` and the command line are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairjudge.telemetry import switch_off

switch_off()

if TYPE_CHECKING:
    from fairjudge.api import audit, fit, inspect, refresh, run, study
    from fairjudge.classifier import Classifier, load
    from fairjudge.errors import FairjudgeError, InputError, ModelError
    from fairjudge.estimator import FairPromptClassifier
    from fairjudge.operations.releases import promote, rollback, status
    from fairjudge.settings import Settings

__all__ = [
    "Classifier",
    "FairPromptClassifier",
    "FairjudgeError",
    "InputError",
    "ModelError",
    "Settings",
    "audit",
    "fit",
    "inspect",
    "load",
    "promote",
    "refresh",
    "rollback",
    "run",
    "status",
    "study",
]

# Imported on first use, so that `core` and `engine` load on a host without Prefect or pydantic.
# The names that are not here are in `api`.
_HOMES = {
    "Classifier": "classifier",
    "FairPromptClassifier": "estimator",
    "FairjudgeError": "errors",
    "InputError": "errors",
    "ModelError": "errors",
    "Settings": "settings",
    "load": "classifier",
    **dict.fromkeys(["promote", "rollback", "status"], "operations.releases"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fairjudge' has no attribute {name!r}")
    return getattr(import_module(f"fairjudge.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
