"""Task files: a run's settings as YAML."""

import io
import os
import re
from pathlib import Path
from typing import Any

import yaml

from fairjudge.addresses import Place, is_address
from fairjudge.connectors.config.names import distinct_name
from fairjudge.connectors.sources.snapshots import copy_or_original
from fairjudge.connectors.store.files import write_text
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditOptions
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role, parse
from fairjudge.settings.field_types import (
    AbsolutePath,
    AbsolutePlace,
    PathOrAddress,
    absolute_source,
    none_or_listed,
)
from fairjudge.settings.methods import BaselineSettings
from fairjudge.settings.scoring import ScoringSettings
from fairjudge.settings.search import is_method

SCORING = "predict"
SUFFIXES = (".yaml", ".yml")
_MODEL_NAMES = [name for name in Settings.model_fields if name.endswith(("model", "embedder"))]
_PATHS = [
    name
    for name, field in (Settings.model_fields | AuditOptions.model_fields).items()
    if field.annotation in (Place, AbsolutePath | None, AbsolutePlace | None, PathOrAddress | None)
]
_SAFEGUARDS = Settings.names(Role.LIMIT | Role.SAFEGUARD)
_MOST_VALUES = 100_000


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that `yes` and `007` stay what they were, bar empty ones."""

    def construct_scalar(self, node: Any) -> Any:
        empty = not node.style and node.value in ("", "~", "null")
        return None if empty else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            setting = str(key.value).replace("-", "_")
            name = setting if setting in Settings.model_fields else str(key.value)
            if name in seen:
                raise yaml.YAMLError(f"{name} is given twice")
            if name in _SAFEGUARDS and value.value == "":
                raise yaml.YAMLError(f"{name} is empty, which would switch it off")
            seen.add(name)
        return super().construct_mapping(node, deep)


def is_task_file(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike) and not is_address(os.fspath(source))
    return is_path and Path(source).suffix.lower() in SUFFIXES


def path_of_yaml(file: Any, kind: str) -> Path:
    """Refuse what is no path. `kind` is what the message calls the file."""
    if not isinstance(file, str | os.PathLike):
        raise InputError(
            f"A {type(file).__name__} is not a {kind} file. Write it as YAML, and give its path."
        )
    return Path(file).expanduser()


def read_yaml(path: Path, kind: str) -> Any:
    """Every value is text. `kind` is what a message calls the file."""
    try:
        # As a stream, because an error would otherwise quote its line, and any password in it.
        document = yaml.load(io.BytesIO(copy_or_original(path).read_bytes()), _TextLoader)
        _refuse_huge(document)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        reason = reason.replace(' in "<file>",', ",")
        if isinstance(error, RecursionError):
            reason = "it is nested too deeply"
        raise InputError(f"Cannot read the {kind} file {path}: {reason}. Correct it.") from error
    return document


def _refuse_huge(document: Any) -> None:
    """A few lines of aliases can stand for billions of values."""
    waiting = [document]
    count = 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
            count += len(value)
        if count > _MOST_VALUES:
            raise yaml.YAMLError(
                f"with its aliases written out, it has over {_MOST_VALUES:,} values"
            )


def read_task(path: Path) -> dict[str, Any]:
    """A task file's settings, not yet checked."""
    document = read_yaml(path, "task")
    if not isinstance(document, dict) or not isinstance(document.get("source"), str):
        raise InputError(
            f"The task file {path} names no data. Add a line such as `source: loans.csv`."
        )
    if document.get("defaults") not in (None, "run", "fit"):
        raise InputError(
            f"In {path}, defaults is {document['defaults']}, but should be fit or run."
        )
    document.pop(SCORING, None)
    return {"name": distinct_name(path.stem)} | settings_in(document, path.resolve().parent)


def has_scoring(path: Path) -> bool:
    return SCORING in read_yaml(path, "task")


def read_scoring(path: Path) -> ScoringSettings:
    """Read the section of a task file that says which rows to answer, and where to write."""
    document = read_yaml(path, "task")
    section = document.get(SCORING) if isinstance(document, dict) else None
    places = ("rows", "out")
    if not (isinstance(section, dict) and all(isinstance(section.get(p), str) for p in places)):
        raise InputError(
            f"The task file {path} does not say what to answer. Add a line `{SCORING}:`, and "
            "indented below it `rows: new.csv` and `out: decisions`."
        )
    section |= {name: absolute_source(section[name], path.resolve().parent) for name in places}
    return parse(ScoringSettings, {str(k): v for k, v in section.items() if v is not None})


def settings_in(document: dict[Any, Any], folder: Path) -> dict[str, Any]:
    """Paths in a file are found from the file's own folder."""
    values = {
        str(name).replace("-", "_"): value for name, value in document.items() if value is not None
    }
    for name in ("source", *_PATHS, *_MODEL_NAMES):
        if isinstance(values.get(name), str) and is_address(values[name]):
            values[name] = absolute_source(values[name], folder)
        elif isinstance(values.get(name), str):
            target = folder / Path(values[name]).expanduser()
            is_file = name == "source" and re.search(r"[./\\]", values[name])
            exists = target.is_dir()
            if name == "source":  # A folder does not hide the built-in data set of its name.
                exists = target.is_file() or (exists and values[name] not in BUILT_IN)
            if is_file or exists or name in _PATHS:
                values[name] = str(target)
    if isinstance(rivals := none_or_listed(values.get("compare")), tuple | list):
        values["compare"] = [
            entry if is_method(str(entry)) else _if_in(folder, str(entry)) for entry in rivals
        ]
    return values


def _if_in(folder: Path, name: str) -> str:
    path = folder / Path(name).expanduser()
    return str(path) if path.exists() else name


def write_task_file(path: Path, settings: Settings, worked_out: dict[str, Any]) -> None:
    """Write the settings that were given, and those that were `worked_out`."""
    if path.exists():
        raise InputError(f"{path} already exists. Remove it, or give --write-task another name.")
    if path.suffix not in SUFFIXES:
        raise InputError(f"--write-task {path} must end in .yaml.")
    values = settings.model_dump(mode="json") | worked_out
    source = Path(settings.source)
    folder = path.resolve().parent
    if source.is_absolute() and source.is_relative_to(folder):
        values["source"] = source.relative_to(folder).as_posix()
    chosen = {*settings.model_fields_set, *worked_out}
    parts = ["# A fairjudge task. Flags on the command line override what is set here.\n"]
    for name, field in Settings.model_fields.items():
        value = values[name] if name in chosen else field.default
        value = str(value) if isinstance(value, Path) else value
        entry = {name: list(value) if isinstance(value, tuple) else value}
        line = yaml.safe_dump(entry, allow_unicode=True, sort_keys=False, width=100)
        line = line if name in chosen else "".join(f"# {part}\n" for part in line.splitlines())
        unset = Settings.declared(name).unset
        if name in chosen or name not in BaselineSettings.model_fields:
            parts.append(f"## {field.description}{unset and f' (default: {unset})'}\n{line}")
    write_text(path, "\n".join(parts))
