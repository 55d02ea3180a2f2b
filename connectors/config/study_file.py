"""From a study file to its cells: data sets × models × methods × settings × seeds."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from itertools import islice, product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError, model_validator

from fairjudge.addresses import Place, masked, short_name
from fairjudge.connectors.config.names import distinct_name
from fairjudge.connectors.config.task_file import is_task_file, read_task, read_yaml, settings_in
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.errors import InputError
from fairjudge.settings import Options, Settings
from fairjudge.settings.declaring import parse
from fairjudge.settings.field_types import AbsolutePlace

_MOST_CELLS = 20_000
# A study compares through its own rows, so a cell spends nothing on a single run's extras.
_CELL_DEFAULTS = {"compare": "none", "flip_rows": 0}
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
    """If its data set is a task file, that file's folder, where `python:` modules may lie."""

    @cached_property
    def key(self) -> str:
        given = self.settings.not_at_default()
        return digest({name: given[name] for name in given.keys() - {"workspace", "out"}})[:12]

    def folder_in(self, out: Place) -> Place:
        return out / "cells" / self.key

    @property
    def variant(self) -> str:
        """The method, with its grid values other than k."""
        return ", ".join([self.method, *(f"{n}={v}" for n, v in self.point.items() if n != "k")])

    @property
    def title(self) -> str:
        draw = f"k={self.settings.k}, seed {self.settings.seed}"
        return f"{self.variant} on {self.dataset}, {self.model}, {draw}"


@dataclass(frozen=True)
class Part:
    """The cells that share tables and plots."""

    title: str
    baseline: str
    plot: str
    cells: list[StudyCell]


class Study(BaseModel):
    """A study file, worked out into its runs."""

    name: str
    out: AbsolutePlace
    parts: list[Part]
    cells: list[StudyCell]
    """Each distinct run once, though several parts may show it."""
    module_folders: list[str]

    def batches(self) -> dict[str, list[StudyCell]]:
        """Group the cells of one model, data set and seed, which share the most, model by model."""
        models = list(dict.fromkeys(cell.model for cell in self.cells))
        batches: dict[str, list[StudyCell]] = {}
        for cell in sorted(self.cells, key=lambda cell: models.index(cell.model)):
            name = f"cells of {cell.dataset}, {cell.model}, seed {cell.settings.seed}"
            batches.setdefault(name, []).append(cell)
        return batches


def _distinct_values(value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or None in values:
        raise ValueError("is empty. List at least one, or leave the line out")
    return [entry for place, entry in enumerate(values) if entry not in values[:place]]


def _without_blanks(lines: Any) -> Any:
    if not isinstance(lines, dict):
        raise ValueError("should hold lines of the form `name: value`")
    return {key: value for key, value in lines.items() if value is not None}


_LISTED = BeforeValidator(_distinct_values)
_Entries = Annotated[list[str | dict[str, Any]], _LISTED]
"""Each is a name, or settings that hold one and may have a `title`."""


class _PartSpec(BaseModel, extra="forbid"):
    """One entry of `parts`. Its keys replace the file's. A run's settings are checked by cell."""

    title: str | None = None
    datasets: _Entries | None = None
    models: _Entries | None = None
    methods: _Entries | None = None
    seeds: Annotated[list[Any], _LISTED] = ["0"]
    settings: Annotated[dict[str, Any], BeforeValidator(_without_blanks)] = {}
    grid: Annotated[dict[str, Annotated[list[Any], _LISTED]], BeforeValidator(_without_blanks)] = {}
    baseline: str = "random"
    plot: Literal["bars", "lines", "tradeoff", "none"] = "bars"

    _skip_blanks = model_validator(mode="before")(_without_blanks)


class _StudySpec(_PartSpec):
    name: str | None = None
    parts: Annotated[list[_PartSpec], _LISTED] = []


def locate_study(name: str | Path) -> Path:
    """Find a file, or one of the studies that come with fairjudge."""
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
    if (copy := copy_or_original(path)) != path:  # It was sent to this worker, worked out.
        return Study.model_validate_json(copy.read_bytes())
    document = read_yaml(path, "study")
    try:
        return _study(_checked(document), path, overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _checked(document: Any) -> _StudySpec:
    """Turn pydantic's report into one message."""
    try:
        return _StudySpec.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[-1]
    keys = [key for key in fault["loc"] if isinstance(key, str) and "[" not in key]
    name = keys[-1] if keys else "The file"
    if fault["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, _StudySpec.model_fields, n=1)
        fix = f"Did you mean {near[0]}?" if near else "A run's settings go under `settings`."
        raise InputError(f"There is no key {name}. {fix}")
    rule = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    raise InputError(f"{name} {rule}.")


def _study(spec: _StudySpec, path: Path, overrides: Mapping[str, Any]) -> Study:
    name = distinct_name(spec.name or path.stem)
    common = settings_in(spec.settings, path.parent) | dict(overrides)
    where = parse(Options, {key: common[key] for key in ("workspace", "out") if key in common})
    out = where.out or WorkspacePaths(where.workspace).studies / name
    forced = {**overrides, "workspace": where.workspace}

    parts = []
    distinct: dict[str, StudyCell] = {}
    for number, listed in enumerate(spec.parts or [_PartSpec()], 1):
        given = listed.model_dump(exclude_unset=True)
        part = spec.model_copy(update=given | {"settings": spec.settings | listed.settings})
        cells = list(islice(_cells(part, path.parent, forced), _MOST_CELLS + 1))
        if len(cells) > _MOST_CELLS:
            raise InputError(f"A part has more than {_MOST_CELLS:,} cells. Shrink its grid.")
        if part.plot == "lines" and any(len(cell.point.keys() - {"k"}) != 1 for cell in cells):
            raise InputError("plot: lines needs a grid over exactly one setting besides k.")
        if "baseline" in given and part.baseline not in [cell.method for cell in cells]:
            raise InputError(f"The baseline {part.baseline} is not among the methods. Add it.")
        title = part.title or (f"Part {number}" if spec.parts else name)
        parts.append(Part(title, part.baseline, part.plot, cells))
        for cell in cells:
            distinct.setdefault(cell.key, cell)
    cells = list(distinct.values())
    folders = [str(path.parent), *sorted({c.task_folder for c in cells if c.task_folder})]
    return Study(name=name, out=out, parts=parts, cells=cells, module_folders=folders)


@dataclass(frozen=True)
class _Entry:
    """One data set, model or method of a part."""

    title: str
    values: dict[str, Any]
    grid: dict[str, list[Any]]
    task_folder: str | None


def _cells(part: _PartSpec, folder: Path, forced: Mapping[str, Any]) -> Iterator[StudyCell]:
    axes = [_entries(part, setting, folder) for setting in ("source", "model", "method")]
    common = _CELL_DEFAULTS | settings_in(part.settings, folder)
    for dataset, model, method in product(*axes):
        grid = {name.replace("-", "_"): tried for name, tried in (part.grid | method.grid).items()}
        for name in grid.keys() & _AXES.keys():
            raise InputError(f"{name} cannot be in a grid. List it under {_AXES[name]}.")
        fixed = common | dataset.values | model.values | method.values
        for *values, seed in product(*grid.values(), part.seeds):
            point = dict(zip(grid, values, strict=True))
            settings = parse(
                Settings, {**fixed, **settings_in(point, folder), "seed": seed, **forced}
            )
            if settings.defaults == "fit":
                raise InputError(
                    f"{dataset.title} has `defaults: fit`, and a study must state its settings. "
                    "`fairjudge inspect --write-task` writes them out."
                )
            titles = (dataset.title, model.title, method.title)
            shown = {name: str(value) for name, value in point.items()}
            yield StudyCell(*titles, shown, settings, dataset.task_folder)


def _entries(part: _PartSpec, setting: str, folder: Path) -> list[_Entry]:
    key = _AXES[setting]
    if getattr(part, key) is None:
        raise InputError(f"It lists no {key}. Add a line such as `{key}: [...]`.")
    entries: dict[str, _Entry] = {}
    for listed in getattr(part, key):
        lines = {setting: listed} if isinstance(listed, str) else _without_blanks(listed)
        if not isinstance(lines.get(setting), str):
            raise InputError(f"An entry of {key} has no {setting}. Add `{setting}: ...` to it.")
        title = str(lines.pop("title", short_name(masked(lines[setting]))))
        if title in entries:
            raise InputError(f"{key} lists {title} twice. Give each entry its own `title`.")
        grid = _checked({"grid": lines.pop("grid", None)}).grid if setting == "method" else {}
        values = settings_in(lines, folder)
        task_folder = None
        if setting == "source" and is_task_file(lines[setting]):
            task_file = Path(values.pop(setting))
            values = read_task(task_file) | values
            task_folder = str(task_file.resolve().parent)
        entries[title] = _Entry(title, values, grid, task_folder)
    return list(entries.values())
