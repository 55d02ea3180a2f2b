"""Open a task's champion, to answer new rows with it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.outputs.output import Output
from fairjudge.connectors.sources.snapshots import opening_once, sent_modules
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.tracking import registry
from fairjudge.errors import InputError
from fairjudge.fitting.job import name_of
from fairjudge.predicting import Prediction
from fairjudge.refreshing.state import refresh_settings
from fairjudge.refreshing.watching import Champion
from fairjudge.tasks.opening import using_workspace


@contextmanager
def open_champion(task_file: Path, options: dict[str, Any]) -> Iterator[Champion]:
    """`options` are the keywords of `fairjudge.load`."""
    overrides = {name: value for name, value in options.items() if name == "workspace"}
    settings = refresh_settings(task_file, overrides)
    name = name_of(settings)
    none_yet = InputError(
        f"{name} has no champion in {settings.workspace}. `fairjudge refresh` makes one, and "
        "`fairjudge promote` takes any version that `fairjudge status` lists."
    )
    has_registry = os.environ.get("MLFLOW_TRACKING_URI")
    if not (has_registry or WorkspacePaths(settings.workspace).format_file.exists()):
        raise none_yet
    with opening_once() as opened, using_workspace(settings.workspace) as workspace:
        version = registry.find_champion(workspace, name)
        if not version:
            raise none_yet
        folder = opened.new_folder()
        registry.classifier_of(workspace, version).write(folder)
        models = OpenModels([*sent_modules(), str(task_file.parent), str(Path.cwd())])
        options = options | {"workspace": workspace.root}
        with closing(models.calls):
            classifier = Classifier(folder, open_models=models, **options)
            yield Champion(settings, workspace, version, classifier)


def prediction_by(
    champion: Champion, rows: str, output: Output | None, reasons: int, deployed: bool
) -> Prediction:
    root = champion.workspace.root
    version = champion.version.version
    return Prediction(champion.classifier, rows, output, reasons, root, deployed, version=version)
