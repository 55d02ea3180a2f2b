"""A model that is a Python function of the user's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjudge.connectors.models.sources import MARK, import_function
from fairjudge.connectors.models.written_labels import READING_VERSION, scores_from_text
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError, ModelError
from fairjudge.settings.models import ModelSettings

_SCORING_VERSION = 1


class FunctionModel:
    """`python:module:function`."""

    def __init__(self, name: str, settings: ModelSettings, module_folders: Sequence[str]) -> None:
        if settings.chat:
            raise InputError(f"{name} has no chat template. Leave out --chat.")
        self._function = import_function(name, "--model", module_folders)
        self._reads_text = settings.scoring == "text"
        name, is_callable, _ = name.partition(MARK)
        # Of a callable, only its user can say that it is the same as before.
        code = None if is_callable and settings.revision else self._function.revision
        revision = digest(code, settings.revision)
        self.description = {"name": name, "revision": revision}
        reading = ["text", READING_VERSION] if self._reads_text else []
        self.key = digest(_SCORING_VERSION, name, revision, *reading)
        self.batch_size = 128
        # A function takes one text, so a system message stands at its top.
        self.frame = ChatFrame(f"{settings.system}\n\n" if settings.system else "")
        self.tokens_computed = 0
        self.warnings: list[str] = []

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        name = self._function.name
        expected = (len(prompts), len(labels))
        returned = self._function(list(prompts), list(labels))
        if self._reads_text:
            return self._from_texts(returned, len(prompts), labels)
        try:
            scores = np.asarray(returned, np.float64)
        except (TypeError, ValueError, RuntimeError):
            scores = None
        if scores is None or scores.shape != expected:
            got = f"a {type(returned).__name__}" if scores is None else f"shape {scores.shape}"
            raise InputError(
                f"{name} returned {got}. It must return numbers of shape (prompts, labels), "
                f"here {expected}. If it returns the model's replies, add --scoring text."
            )
        if not np.isfinite(scores.max(axis=1)).all():
            raise ModelError(
                f"{name} returned NaN, infinity, or no probability for any label. It must return "
                "log-probabilities, at least one of them finite for each prompt."
            )
        if _are_probabilities(scores):
            raise InputError(
                f"{name} returned probabilities, such as {scores[0].round(3).tolist()}. Return "
                "their logarithms."
            )
        return scores

    def _from_texts(self, returned: Any, count: int, labels: Sequence[str]) -> Floats:
        replies = np.asarray(returned, object)
        if replies.shape != (count,) or not all(isinstance(r, str | None) for r in replies):
            raise InputError(
                f"Under --scoring text, {self._function.name} must return one text for each prompt."
            )
        return np.array([scores_from_text(reply or "", labels) for reply in replies])


def _are_probabilities(scores: Floats) -> bool:
    """Logits are as good as log-probabilities, and a few of them may lie between 0 and 1 by chance."""
    sums = scores.sum(axis=1)
    are_votes = np.isin(scores, (0, 1)).all()
    if are_votes or scores.min() < 0 or sums.max() > 1.01:
        return False
    is_varied = len(np.unique(scores, axis=0)) >= 16 and bool(scores.any(axis=0).all())
    return is_varied or bool(np.allclose(sums, 1, atol=1e-5))
