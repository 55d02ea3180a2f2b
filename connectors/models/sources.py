"""What a --model or --embedder names: a Python function, a folder, or a model on the hub."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.errors import FairjudgeError, InputError, ModelError

MARK = "#"
"""Parts a callable's own name from what makes it unique."""

_TAKE_CALLABLES = {"model", "embedder", "entailment_model", "method"}

IN_MEMORY: dict[str, Callable[..., Any]] = {}
PYTHON_PREFIX = "python:"
# Hashing the weights of a large model would take minutes; size and time of change stand in.
_LARGEST_HASHED_BYTES = 64 * 2**20
_SOURCE_RUN: WeakKeyDictionary[ModuleType, bytes] = WeakKeyDictionary()
_THIS_PROCESS = os.urandom(16).hex()


def with_callables_named(settings: dict[str, Any]) -> dict[str, Any]:
    named = {key: _named(settings[key]) for key in _TAKE_CALLABLES & settings.keys()}
    if isinstance(rivals := settings.get("compare"), list | tuple):
        named["compare"] = [_named(rival) for rival in rivals]
    return settings | named


def _named(value: Any) -> Any:
    """A new name each time, because nothing shows whether what a callable uses has changed."""
    if not callable(value):
        return value
    qualified_name = getattr(value, "__qualname__", f"<{type(value).__name__}>")
    name = (
        f"python:{getattr(value, '__module__', None)}:{qualified_name}{MARK}{uuid.uuid4().hex[:12]}"
    )
    IN_MEMORY[name] = value
    return name


@dataclass(frozen=True)
class UserFunction:
    """A `python:` model, embedder or method. Whatever it raises becomes one message."""

    name: str
    function: Callable[..., Any]
    revision: str
    """A hash of the source file, so that editing the function invalidates its stored results."""
    folders: tuple[str, ...]
    """Where it may import from while it runs."""

    def __call__(self, *arguments: list[str], **keywords: Any) -> Any:
        try:
            with _on_import_path(self.folders):
                return self.function(*arguments, **keywords)
        except FairjudgeError:
            raise
        except (Exception, SystemExit) as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            raise ModelError(
                f"{self.name} raised {error!r} at {where.filename}:{where.lineno}. Fix the "
                "function, then run the same command again."
            ) from error


@contextmanager
def _on_import_path(folders: Sequence[str]) -> Iterator[None]:
    added = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def _current_module(name: str) -> ModuleType:
    """The module as its file has it now, so that the code that runs is the code that is hashed.

    Python keeps a module once imported, though its file is edited or another task has its own.
    """
    importlib.invalidate_caches()
    loaded = sys.modules.get(name)
    package = name.rpartition(".")[0]
    spec = PathFinder.find_spec(
        name, importlib.import_module(package).__path__ if package else None
    )
    if name == "__main__" or not (spec and spec.origin and spec.origin.endswith(".py")):
        return importlib.import_module(name)
    file = Path(spec.origin)
    source = file.read_bytes()
    module = importlib.util.module_from_spec(spec)
    if loaded and getattr(loaded, "__file__", None) == spec.origin:
        module = loaded
        # What the user imported is taken to be current if its file is older than this process.
        is_old = file.stat().st_mtime < psutil.Process().create_time()
        if _SOURCE_RUN.setdefault(module, source if is_old else b"") == source:
            return module
    sys.modules[name] = module
    try:
        # From the source: cached bytecode can miss an edit within the same second.
        exec(compile(source, file, "exec"), module.__dict__)
    except BaseException:
        del sys.modules[name]
        _SOURCE_RUN.pop(module, None)
        raise
    _SOURCE_RUN[module] = source
    return module


def import_function(name: str, flag: str, folders: Sequence[str]) -> UserFunction:
    """Its module is looked for on the import path, then in `folders`, then in the current folder."""
    plain_name, _, unique = name.partition(MARK)
    if name in IN_MEMORY:
        return UserFunction(plain_name, IN_MEMORY[name], unique, ())
    module_name, _, function_name = plain_name.removeprefix(PYTHON_PREFIX).partition(":")
    if unique and (module_name == "__main__" or not function_name.isidentifier()):
        raise InputError(
            f"{flag} {plain_name} was a callable of another process. Give it again, as in "
            "fairjudge.load(run, model=...), or put it in a module as python:module:function."
        )
    if not module_name or not function_name:
        raise InputError(f"{flag} {name} is incomplete. Write it as python:module:function.")
    folders = (*folders, str(Path.cwd()))
    try:
        with _on_import_path(folders):
            module = _current_module(module_name)
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        raise InputError(
            f"{flag} {name} cannot be imported: {error!r}. The module must be in the current "
            "folder, beside the task file, or on PYTHONPATH."
        ) from error
    function = getattr(module, function_name, None)
    if not callable(function):
        raise InputError(f"{module_name} has no function {function_name}. Check {flag}.")
    homes = (module, inspect.getmodule(function))
    files = {Path(file) for home in homes if (file := getattr(home, "__file__", None))}
    hashes = sorted(file_sha256(file) for file in files if file.is_file())
    # A function typed into a notebook has no file, so nothing shows when it has been edited.
    return UserFunction(name, function, digest(hashes or _THIS_PROCESS), folders)


def folder_revision(folder: Path) -> str:
    """A digest that changes when a model's files do."""
    entries = []
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            status = file.stat()
            small = status.st_size <= _LARGEST_HASHED_BYTES
            mark = file_sha256(file) if small else [status.st_size, status.st_mtime_ns]
            entries.append([name.as_posix(), mark])
    return digest(entries)


def hub_revision(name: str, revision: str | None, flag: str) -> str:
    """The commit that `revision` points to. Without a network, the cached one."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except errors.HFValidationError as error:
        raise InputError(
            f"{flag} {name} is neither a folder nor a hub name. Check the path."
        ) from error
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run "
            "`hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{name} has no revision {revision}. Check --revision.") from error
    except (errors.HfHubHTTPError, errors.EntryNotFoundError, OSError) as error:
        reply = getattr(error, "response", getattr(error.__cause__, "response", None))
        if getattr(reply, "status_code", None) in (401, 403, 404):
            raise InputError(
                f"{flag} {name} is not a folder, and the Hugging Face Hub does not serve a model "
                "of that name. Check the spelling; for a private or gated model, set HF_TOKEN."
            ) from error
        raise InputError(
            f"{flag} {name} is not a folder or a cached model, and the Hugging Face Hub cannot be "
            "reached. Check the name and the network, or give a folder."
        ) from error
