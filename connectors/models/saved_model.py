"""The model of a saved classifier, or the one that a user puts in its place."""

from collections.abc import Sequence
from typing import Any

from fairjudge.connectors.models.callables import MARK
from fairjudge.connectors.models.interface import Model
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.connectors.store.classifier_file import SavedClassifier
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.settings import Options
from fairjudge.settings.parsing import parse

_KEPT_FOR_ANOTHER_MODEL = ("model", "chat", "dtype", "system", "scoring")


def settings_for(saved: SavedClassifier, given: dict[str, Any]) -> Options:
    """Refuses a replacement that would not be shown the prompt that the run measured."""
    own = saved.model_settings
    if "model" in given or "base_url" in given:
        kept = [*_KEPT_FOR_ANOTHER_MODEL, *(["route"] if given.get("base_url") else [])]
        own = {name: own[name] for name in kept if name in own}
    settings, was = parse(Options, own | given), parse(Options, saved.model_settings)
    if was.uses_chat and not was.base_url and settings.base_url:
        raise InputError(
            "This run's prompt holds its model's chat template, and a server would add another. "
            "Leave out --base-url, or repeat the run on the server."
        )
    if was.base_url and (was.uses_chat or was.route == "chat") and not settings.base_url:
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


def open_model(
    saved: SavedClassifier, settings: Options, module_folders: Sequence[str] = ()
) -> Model:
    model, was = make_model(settings, module_folders), saved.model_settings
    if isinstance(model, ServerModel) and model.route == "chat" and not was.get("base_url"):
        raise InputError(
            f"{settings.base_url} takes only chat messages, and this run was measured without a "
            "chat template. Repeat the run on that server."
        )
    # A callable's revision is new each time, and so says nothing.
    is_same_callable = any(MARK in name for name in (was["model"], str(settings.model))) and (
        was["model"].partition(MARK)[0] == model.description["name"]
    )
    if model.description["revision"] != saved.model_revision and not is_same_callable:
        say(
            f"Warning: {model.description['name']} is not the revision that the run measured, so "
            "the run's figures may not hold for these predictions."
        )
    return model
