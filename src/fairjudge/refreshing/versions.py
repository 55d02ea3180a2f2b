"""The registry's versions that meet in a refresh."""

import json
from typing import cast

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.tracking.registry import Version
from fairjudge.documents import Figures, Result
from fairjudge.errors import InputError
from fairjudge.model.file import SavedClassifier
from fairjudge.refreshing.state import Ungated
from fairjudge.table.table import Header


def require_usable(saved: SavedClassifier, name: str, header: Header) -> None:
    """Refuse current rows on which the champion, `saved`, could not be scored."""
    lost = [column for column in saved.needed_columns if column not in header.column_names]
    if lost or saved.labels != header.labels:
        change = f"the labels {', '.join(header.labels)}, not {', '.join(saved.labels)}"
        raise InputError(
            f"{header.name} now has {f'no column {lost[0]}' if lost else change}, so the champion "
            f"of {name} cannot be scored on it. Restore the file, or give the task a new name."
        )


def challenger_in(result: Result) -> Version:
    """The version that the run with this `result.json` registered."""
    if not (entry := result["registry"]):
        raise InputError(
            "The prompt is too long for MLflow's registry. Lower -k, or show fewer columns."
        )
    return Version(**entry)


def resumed(
    run: Ungated | None, versions: list[Version], champion: Version | None
) -> tuple[Place | None, Version | None]:
    """The `result.json` of a refresh that was cut short, if any, and the champion to challenge."""
    entry = run and json.loads(place_of(run.result).read_bytes())["registry"]
    if not (run and entry and Version(**entry) in versions):
        return None, champion
    if champion == Version(**entry):  # It got as far as promoting.
        champion = next((one for one in versions if one.version == run.champion), None)
    return place_of(run.result), champion


def with_own_verdict(figures: Figures, result: Result) -> Figures:
    """The challenger's figures, with its run's verdict, which had rows that chose the champion."""
    if not (confirmation := result["confirmation"]):
        return figures
    names = ("verdict", "findings", "reason", "more_rows_needed")
    own = {name: value for name, value in confirmation.items() if name in names}
    return cast(Figures, {**figures, **own})
