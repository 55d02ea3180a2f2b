"""Whether a file that is about to be written is part of a source, or would become part of it."""

import glob
import os
import posixpath
import re
from collections.abc import Hashable
from pathlib import Path, PurePath

from fsspec.utils import glob_translate

from fairjudge.addresses import Place


def is_part_of(file: Place, source: Place) -> bool:
    """Tell whether `source`, which is a file, a folder or a pattern, covers `file`.

    The file need not exist yet. Links count in both directions.
    """
    if isinstance(file, Path) != isinstance(source, Path):
        return False
    if _identity(file) == _identity(source):
        return True
    folder = source
    pattern: list[str] = []
    while glob.has_magic(str(folder)) and not folder.exists() and folder != folder.parent:
        pattern.insert(0, folder.name)
        folder = folder.parent
    pattern = pattern or ["**"]
    matches = re.compile(glob_translate("/".join(pattern))).match
    return any(matches(name) for name in _names_below(folder, pattern, file))


def _names_below(folder: Place, pattern: list[str], file: Place) -> list[str]:
    """List the paths that lead from `folder` to `file`, through whatever links the pattern meets."""
    entries = {""}
    if isinstance(folder, Path):
        for depth in range(1, len(pattern) + 1):
            # Unlike `Path.glob`, this follows links.
            start = "/".join(pattern[:depth])
            entries.update(glob.glob(start, root_dir=folder, recursive=True))  # noqa: PTH207
    if isinstance(file, Path):
        file = Path(os.path.realpath(file))
    rest_from = {
        _identity(ancestor): file.parts[len(ancestor.parts) :] for ancestor in (file, *file.parents)
    }
    return [
        PurePath(entry, *rest_from[identity]).as_posix()
        for entry in entries
        if (identity := _identity(folder / entry)) in rest_from
    ]


def _identity(place: Place) -> Hashable:
    """Give a value that is equal for all spellings of one file or folder."""
    if not isinstance(place, Path):
        return place.fs.protocol, posixpath.normpath(place.path)
    try:
        status = place.stat()
    except OSError:
        return os.path.realpath(place)
    return status.st_dev, status.st_ino
