"""Study files: data sets × models × methods × settings × seeds, as YAML."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any

from fairjudge.connectors.config.names import plain_name
from fairjudge.connectors.config.task_file import SUFFIXES, read_task, read_yaml, settings_in
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.errors import InputError
from fairjudge.settings import Options, Settings
from fairjudge.settings.parsing import parse

_PART_KEYS = (
    "title",
    "datasets",
    "models",
    "methods",
    "seeds",
    "settings",
    "grid",
    "baseline",
    "plot",
)
_PLOTS = ("bars", "lines", "tradeoff", "none")
_MOST_CELLS = 20_000
# A study compares through its own rows, so a cell spends nothing on a single run's extras.
_CELL_DEFAULTS = {"compare": "none", "flip_rows": 0}
_TASK_FOLDER = "the folder of the task file"
_AXES = {"source": "datasets", "model": "models", "method": "methods", "seed": "seeds"}


@dataclass(frozen=True)
class StudyCell:
    """One run. The first three are what the tables call its data set, model and method."""

    dataset: str
    model: str
    method: str
    point: dict[str, str]
    """Its values of the grid's settings."""
    settings: Settings
    task_folder: str | None = None
    """If its data set is a task file, that file's folder."""

    @property
    def key(self) -> str:
        """Names the cell's folder. Settings that came later count only where they are used."""
        unused = {
            name for name in ("max_features", "calibrate") if not getattr(self.settings, name)
        }
        values = self.settings.model_dump(mode="json", exclude={"workspace", "out", *unused})
        return digest(values)[:12]

    @property
    def variant(self) -> str:
        """The method, with its grid values other than k."""
        return ", ".join([self.method, *(f"{n}={v}" for n, v in self.point.items() if n != "k")])

    @property
    def title(self) -> str:
        own = self.settings
        return f"{self.variant} on {self.dataset}, {self.model}, k={own.k}, seed {own.seed}"


@dataclass(frozen=True)
class Part:
    title: str
    baseline: str
    plot: str
    cells: list[StudyCell]


@dataclass(frozen=True)
class Study:
    name: str
    out: Path
    parts: list[Part]
    cells: list[StudyCell]
    """Each distinct run once, though several parts may show it."""
    module_folders: list[str]
    """Those of the study file and its task files, where `python:` modules are looked for."""


def locate_study(name: str | Path) -> Path:
    """A file, or one of the studies that come with fairjudge."""
    if (path := Path(name).expanduser()).is_file():
        return path.resolve()
    folder = Path(str(resources.files("fairjudge"))) / "deployments" / "studies"
    shipped = {file.stem: file for file in sorted(folder.glob("*.yaml"))}
    if str(name) not in shipped:
        raise InputError(
            f"{name} does not exist. Give a study file, or one of {', '.join(shipped)}."
        )
    return shipped[str(name)]


def read_study(path: Path, overrides: Mapping[str, Any]) -> Study:
    """`overrides` are settings for every cell, and `out` for the study's own files."""
    document = read_yaml(path, "study")
    try:
        return _study(
            _mapping(document, "The file", ("name", "parts", *_PART_KEYS)), path, overrides
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _study(document: dict[str, Any], path: Path, overrides: Mapping[str, Any]) -> Study:
    name = plain_name(str(document.get("name", path.stem)))
    common = settings_in(_mapping(document.get("settings", {}), "settings"), path.parent)
    places = {k: v for k, v in (common | dict(overrides)).items() if k in ("workspace", "out")}
    where = parse(Options, places)
    out = where.out or WorkspacePaths(where.workspace).studies / name
    forced = {**overrides, "workspace": where.workspace}

    parts: list[Part] = []
    for number, entry in enumerate(_listed(document.get("parts", [{}]), "parts"), 1):
        own = _mapping(entry, f"Part {number}", _PART_KEYS)
        part = {"title": name if "parts" not in document else f"Part {number}"} | document | own
        part["settings"] = common | _mapping(own.get("settings", {}), "settings")
        cells = [_placed(cell, out) for cell in _cells(part, path.parent, forced)]
        if (plot := part.get("plot", "bars")) not in _PLOTS:
            raise InputError(f"plot is {plot}, but should be one of {', '.join(_PLOTS)}.")
        if plot == "lines" and any(len(cell.point.keys() - {"k"}) != 1 for cell in cells):
            raise InputError("plot: lines needs a grid over exactly one setting besides k.")
        if "baseline" in own and own["baseline"] not in [cell.method for cell in cells]:
            raise InputError(f"The baseline {own['baseline']} is not among the methods. Add it.")
        parts.append(Part(str(part["title"]), str(part.get("baseline", "random")), plot, cells))
    distinct: dict[str, StudyCell] = {}
    for cell in (cell for part in parts for cell in part.cells):
        distinct.setdefault(cell.key, cell)
    folders = [
        str(path.parent),
        *(cell.task_folder for cell in distinct.values() if cell.task_folder),
    ]
    return Study(name, out, parts, list(distinct.values()), list(dict.fromkeys(folders)))


def _placed(cell: StudyCell, out: Path) -> StudyCell:
    settings = cell.settings.model_copy(update={"out": out / "cells" / cell.key})
    return replace(cell, settings=settings)


def _cells(part: dict[str, Any], folder: Path, forced: Mapping[str, Any]) -> Iterator[StudyCell]:
    axes = [_entries(part, key, folder) for key in ("source", "model", "method")]
    seeds, count = _listed(part.get("seeds", ["0"]), "seeds"), 0
    common = settings_in(part["settings"], folder)
    for (dataset, d), (model, m), (method, own) in product(*axes):
        grid = _mapping(part.get("grid", {}), "grid") | _mapping(own.get("grid", {}), "grid")
        grid = {name.replace("-", "_"): _listed(values, name) for name, values in grid.items()}
        if taken := grid.keys() & _AXES.keys():
            raise InputError(
                f"{min(taken)} cannot be in a grid. List it under {_AXES[min(taken)]}."
            )
        fixed = _CELL_DEFAULTS | common | d | m | {k: v for k, v in own.items() if k != "grid"}
        task_folder = fixed.pop(_TASK_FOLDER, None)
        for *values, seed in product(*grid.values(), seeds):
            if (count := count + 1) > _MOST_CELLS:
                raise InputError(f"A part has more than {_MOST_CELLS:,} cells. Shrink its grid.")
            point = dict(zip(grid, values, strict=True))
            settings = parse(
                Settings, fixed | settings_in(point, folder) | {"seed": seed} | dict(forced)
            )
            yield StudyCell(
                dataset, model, method, {k: str(v) for k, v in point.items()}, settings, task_folder
            )


def _entries(part: dict[str, Any], key: str, folder: Path) -> list[tuple[str, dict[str, Any]]]:
    """An entry is a name, or settings that hold one and may have a `title`."""
    if _AXES[key] not in part:
        raise InputError(f"It lists no {_AXES[key]}. Add a line such as `{_AXES[key]}: [...]`.")
    found: dict[str, dict[str, Any]] = {}
    for entry in _listed(part[_AXES[key]], _AXES[key]):
        own = dict(_mapping({key: entry} if isinstance(entry, str) else entry, _AXES[key]))
        if not isinstance(own.get(key), str):
            raise InputError(f"An entry of {_AXES[key]} has no {key}. Add `{key}: ...` to it.")
        title = str(own.pop("title", Path(own[key]).name))
        values = settings_in(own, folder)
        if key == "source" and Path(own[key]).suffix.lower() in SUFFIXES:
            task_file = Path(values.pop(key))
            values = read_task(task_file) | values | {_TASK_FOLDER: str(task_file.resolve().parent)}
        if title in found:
            raise InputError(f"{_AXES[key]} lists {title} twice. Give each entry its own `title`.")
        found[title] = values
    return list(found.items())


def _listed(value: Any, name: str) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or None in values:
        raise InputError(f"{name} is empty. List at least one, or leave the line out.")
    return [value for place, value in enumerate(values) if value not in values[:place]]


def _mapping(value: Any, name: str, allowed: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} should hold lines of the form `name: value`.")
    for key in value.keys() - set(allowed) if allowed else ():
        near = difflib.get_close_matches(str(key), allowed, n=1)
        fix = f"Did you mean {near[0]}?" if near else "A run's settings go under `settings`."
        raise InputError(f"There is no key {key}. {fix}")
    return {str(key): entry for key, entry in value.items() if entry is not None}
