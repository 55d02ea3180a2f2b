"""The models of a saved classifier, or those that a user puts in their place."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairjudge.addresses import Place
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.entailment import Entailment
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.sources import MARK
from fairjudge.core.scoring import reported_labels
from fairjudge.errors import InputError
from fairjudge.model.file import Samples, SavedClassifier
from fairjudge.model.predictor import Models
from fairjudge.settings import Options
from fairjudge.settings.declaring import Role, parse

# How far another model may move a sample row's log-probabilities.
_TOLERANCE = 0.1
# A prompt's model may differ by its precision, which flips an answer here and there.
_TESTED_ROWS = 20
_LEAST_AGREEMENT = 0.85
_MOST_MEAN_SHIFT = 0.05
_CHAT_ROUTES = ("chat", "structured")


def settings_for(saved: SavedClassifier, given: dict[str, Any]) -> Options:
    """Refuses a replacement that would not be shown the prompt that the run measured."""
    kept = saved.model_settings
    if "model" in given or "base_url" in given:
        lapsed = set(Options.names(Role.ADDRESS))
        if given.get("base_url"):
            lapsed.remove("route")
        kept = {name: value for name, value in kept.items() if name not in lapsed}
    settings = parse(Options, kept | given)
    was = parse(Options, saved.model_settings)
    if was.uses_chat and not was.base_url and settings.base_url:
        raise InputError(
            "This run's prompt holds its model's chat template, and a server would add another. "
            "Leave out --base-url, or repeat the run on the server."
        )
    if was.base_url and (was.uses_chat or was.route in _CHAT_ROUTES) and not settings.base_url:
        raise InputError(
            "This run was measured through a server's chat template, which a local model would not "
            "see. Add --base-url, or repeat the run with the local model and --chat."
        )
    if settings.scoring == "text" and saved.offsets:
        raise InputError(
            "This run has a threshold, and --scoring text cannot have one. Use a model that gives "
            "log-probabilities, or repeat the run with --scoring text."
        )
    return settings


class SavedModels:
    """Opens each of a classifier's models when it is first needed, unless `open_models` has it."""

    def __init__(
        self,
        saved: SavedClassifier,
        settings: Options,
        open_models: OpenModels | None = None,
        run_dir: Place | None = None,
        anyway: bool = False,
    ) -> None:
        self._saved = saved
        self._settings = settings
        self._open_models = open_models or OpenModels()
        self._run_dir = run_dir
        self._is_checked = anyway

    @cached_property
    def model(self) -> Model:
        model = self._open_models.sole_language_model(self._settings)
        takes_only_chat = isinstance(model, ServerModel) and model.route in _CHAT_ROUTES
        if takes_only_chat and not self._saved.model_settings.get("base_url"):
            raise InputError(
                f"{self._settings.base_url} takes only chat messages, and this run was measured "
                "without a chat template. Repeat the run on that server."
            )
        return model

    @cached_property
    def embedder(self) -> Embedder:
        # A saved classifier always embeds in float32.
        settings = self._settings.model_copy(update={"dtype": "auto"})
        return self._open_models.embedder(settings, self._saved.embeds_whole_texts)

    @property
    def entailment_model(self) -> Entailment:
        return self._open_models.entailment(self._settings)

    def require_as_fitted(self, models: Models) -> None:
        """Refuse other models than the run's, unless they repeat its answers to some rows."""
        if self._is_checked:
            return
        if self._saved.samples:
            self._check_head(models, self._saved.samples)
        elif not self._saved.head:
            self._check_prompt(models)
        self._is_checked = True

    def _check_head(self, models: Models, samples: Samples) -> None:
        for role, fitted_with in samples.fitted_with.items():
            description = getattr(self, role).description
            if description == fitted_with:
                continue
            _, probabilities = self._saved.predictor.answers_to(models, samples.rows)
            if not np.allclose(probabilities, samples.probabilities, rtol=_TOLERANCE, atol=1e-3):
                raise InputError(
                    f"This classifier's head was fitted with the {role} "
                    f"{', '.join(fitted_with.values())}. {', '.join(description.values())} gives "
                    f"its sample rows other answers. Use the {role} that it was fitted with, or "
                    "fit it again. --anyway answers all the same."
                )

    def _check_prompt(self, models: Models) -> None:
        description = self.model.description
        if self._saved.model_revision in ("", description["revision"]):
            return
        was = self._saved.model_settings["model"]
        is_callable = MARK in was or MARK in str(self._settings.model)
        file = self._run_dir / "predictions.parquet" if self._run_dir else None
        doubt = "only the run's own folder has the rows by which to check it"
        if file and file.is_file():
            tested = pl.read_parquet(file.read_bytes()).head(_TESTED_ROWS)
            answers, scores = self._saved.predictor.answers(models, tested["text"].to_list(), list)
            is_same = answers == tested["prediction"].fill_null(len(self._saved.labels)).to_numpy()
            labels = reported_labels(answers, scores.shape[1])
            shifts = tested["probability"] - pl.Series(scores[np.arange(len(tested)), labels])
            shift = shifts.abs().fill_null(0).to_numpy().mean()
            is_close = shift <= _MOST_MEAN_SHIFT or self._settings.scoring == "text"
            if is_close and is_same.mean() >= _LEAST_AGREEMENT:
                return
            doubt = "it gives the run's test rows other answers"
        elif is_callable and was.partition(MARK)[0] == description["name"]:
            return  # A callable's revision is new each time, and so says nothing.
        raise InputError(
            f"{description['name']} is not the revision that the run measured, and "
            f"{doubt}. Use the run's model, or repeat the run. --anyway answers all the same."
        )
