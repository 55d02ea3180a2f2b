"""The models of a saved classifier, or those that a user puts in their place."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.models.sources import MARK
from fairjudge.errors import InputError
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Models
from fairjudge.progress import say
from fairjudge.settings import Options
from fairjudge.settings.declaring import Role, parse

# How far another model may move a sample row's log-probabilities.
_TOLERANCE = 0.1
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
        module_folders: Sequence[str] = (),
        open_models: OpenModels | None = None,
    ) -> None:
        self._saved = saved
        self._settings = settings
        self._open_models = open_models or OpenModels(module_folders)
        self._is_checked = False

    @cached_property
    def model(self) -> Model:
        model = self._open_models.sole_language_model(self._settings)
        _compare_with_run(model, self._saved, self._settings)
        return model

    @cached_property
    def embedder(self) -> Embedder:
        # A saved classifier always embeds in float32.
        return self._open_models.embedder(self._settings.model_copy(update={"dtype": "auto"}))

    def require_as_fitted(self, models: Models) -> None:
        """A head belongs to its models. Others must repeat its answers to the sample rows."""
        samples = self._saved.samples
        if not samples or self._is_checked:
            return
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
                    "fit it again."
                )
        self._is_checked = True


def _compare_with_run(model: Model, saved: SavedClassifier, settings: Options) -> None:
    """Refuse a server that would change the prompt, and warn of another revision."""
    was = saved.model_settings
    if isinstance(model, ServerModel) and model.route in _CHAT_ROUTES and not was.get("base_url"):
        raise InputError(
            f"{settings.base_url} takes only chat messages, and this run was measured without a "
            "chat template. Repeat the run on that server."
        )
    # A callable's revision is new each time, and so says nothing.
    is_same_callable = any(MARK in name for name in (was["model"], str(settings.model))) and (
        was["model"].partition(MARK)[0] == model.description["name"]
    )
    is_other = model.description["revision"] != saved.model_revision and not is_same_callable
    if is_other and not saved.head:
        say(
            f"Warning: {model.description['name']} is not the revision that the run measured, so "
            "the run's figures may not hold for these predictions."
        )
