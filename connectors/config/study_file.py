"""From a study file to its cells: data sets × models × methods × settings × seeds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from fairjudge.addresses import Place, masked, short_name
from fairjudge.connectors.config.names import distinct_name
from fairjudge.connectors.config.study_schema import GridOwner, PartSpec, StudySpec, checked
from fairjudge.connectors.config.task_file import (
    is_task_file,
    read_task,
    read_yaml,
    settings_in,
)
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.files import digest
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.errors import InputError
from fairjudge.settings import Options, Settings
from fairjudge.settings.field_types import AbsolutePlace
from fairjudge.settings.parsing import parse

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
    """If its data set is a task file, that file's folder."""

    @property
    def key(self) -> str:
        """Names the cell's folder."""
        given = self.settings.not_at_default()
        return digest({name: given[name] for name in given.keys() - {"workspace", "out"}})[:12]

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
    """The cells that share tables and plots."""

    title: str
    baseline: str
    plot: str
    cells: list[StudyCell]


@dataclass(frozen=True)
class Study:
    """A study file, worked out into its runs."""

    name: str
    out: AbsolutePlace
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
    if (copy := copy_or_original(path)) != path:
        return TypeAdapter(Study).validate_json(copy.read_bytes())
    document = read_yaml(path, "study")
    try:
        return _study(checked(StudySpec, document), path, overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def as_sent(study: Study, out: Place) -> str:
    """Worked out for workers, which cannot see the files that it names, and are to write to `out`."""
    parts = [replace(p, cells=[_placed(cell, out) for cell in p.cells]) for p in study.parts]
    cells = [_placed(cell, out) for cell in study.cells]
    moved = replace(study, out=out, parts=parts, cells=cells)
    return TypeAdapter(Study).dump_json(moved).decode()


def _study(spec: StudySpec, path: Path, overrides: Mapping[str, Any]) -> Study:
    name = distinct_name(spec.name or path.stem)
    common = settings_in(spec.settings, path.parent) | dict(overrides)
    where = parse(Options, {key: common[key] for key in ("workspace", "out") if key in common})
    out = where.out or WorkspacePaths(where.workspace).studies / name
    forced = {**overrides, "workspace": where.workspace}

    parts = []
    for number, own in enumerate(spec.parts or [PartSpec()], 1):
        given = own.model_dump(exclude_unset=True) | {"settings": spec.settings | own.settings}
        part = spec.model_copy(update=given)
        cells = [_placed(cell, out) for cell in _cells(part, path.parent, forced)]
        if part.plot == "lines" and any(len(cell.point.keys() - {"k"}) != 1 for cell in cells):
            raise InputError("plot: lines needs a grid over exactly one setting besides k.")
        if "baseline" in given and part.baseline not in [cell.method for cell in cells]:
            raise InputError(f"The baseline {part.baseline} is not among the methods. Add it.")
        title = part.title or (f"Part {number}" if spec.parts else name)
        parts.append(Part(title, part.baseline, part.plot, cells))

    distinct: dict[str, StudyCell] = {}
    for cell in (cell for part in parts for cell in part.cells):
        distinct.setdefault(cell.key, cell)
    folders = [str(path.parent), *filter(None, (cell.task_folder for cell in distinct.values()))]
    return Study(name, out, parts, list(distinct.values()), list(dict.fromkeys(folders)))


def _placed(cell: StudyCell, out: Place) -> StudyCell:
    settings = cell.settings.model_copy(update={"out": out / "cells" / cell.key})
    return replace(cell, settings=settings)


@dataclass(frozen=True)
class _Entry:
    """One data set, model or method of a part."""

    title: str
    values: dict[str, Any]
    grid: dict[str, list[Any]]
    task_folder: str | None


def _cells(part: PartSpec, folder: Path, forced: Mapping[str, Any]) -> Iterator[StudyCell]:
    axes = [_entries(part, setting, folder) for setting in ("source", "model", "method")]
    common, count = _CELL_DEFAULTS | settings_in(part.settings, folder), 0
    for dataset, model, method in product(*axes):
        grid = {name.replace("-", "_"): tried for name, tried in (part.grid | method.grid).items()}
        if taken := grid.keys() & _AXES.keys():
            raise InputError(
                f"{min(taken)} cannot be in a grid. List it under {_AXES[min(taken)]}."
            )
        fixed = common | dataset.values | model.values | method.values
        for *values, seed in product(*grid.values(), part.seeds):
            count += 1
            if count > _MOST_CELLS:
                raise InputError(f"A part has more than {_MOST_CELLS:,} cells. Shrink its grid.")
            point = dict(zip(grid, values, strict=True))
            own = fixed | settings_in(point, folder) | {"seed": seed} | dict(forced)
            yield StudyCell(
                dataset.title,
                model.title,
                method.title,
                {name: str(value) for name, value in point.items()},
                parse(Settings, own),
                dataset.task_folder,
            )


def _entries(part: PartSpec, setting: str, folder: Path) -> list[_Entry]:
    key = _AXES[setting]
    if getattr(part, key) is None:
        raise InputError(f"It lists no {key}. Add a line such as `{key}: [...]`.")
    found: dict[str, _Entry] = {}
    for listed in getattr(part, key):
        own = {setting: listed} if isinstance(listed, str) else dict(listed)
        if not isinstance(own.get(setting), str):
            raise InputError(f"An entry of {key} has no {setting}. Add `{setting}: ...` to it.")
        title = str(own.pop("title", short_name(masked(own[setting]))))
        if title in found:
            raise InputError(f"{key} lists {title} twice. Give each entry its own `title`.")
        grid = {}
        if setting == "method":
            grid = checked(GridOwner, {"grid": own.pop("grid", None)}).grid
        values, task_folder = settings_in(own, folder), None
        if setting == "source" and is_task_file(own[setting]):
            task_file = Path(values.pop(setting))
            values, task_folder = read_task(task_file) | values, str(task_file.resolve().parent)
            if values.get("defaults") == "fit":
                raise InputError(
                    f"{task_file} has `defaults: fit`, and a study must state its settings. "
                    "`fairjudge inspect --write-task` writes them out."
                )
        found[title] = _Entry(title, values, grid, task_folder)
    return list(found.values())
