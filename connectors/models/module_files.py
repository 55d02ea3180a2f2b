"""The source files that a `python:` model needs, so that it can be taken along."""

import ast
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from fairjudge.connectors.models.sources import PYTHON_PREFIX


def copy_module(model: str, folder: Path) -> None:
    """A `python:` model's source, with the modules beside it that it imports. No library is copied."""
    name = model.removeprefix(PYTHON_PREFIX).partition(":")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    if not model.startswith(PYTHON_PREFIX) or name == "__main__" or not file:
        return
    libraries = [sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib")]
    if any(Path(file).is_relative_to(library) for library in libraries):
        return
    root = Path(file).parents[name.count(".") + (Path(file).stem == "__init__")]
    for source in _sources_used(Path(file), root):
        (folder / source).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / source, folder / source)


def _sources_used(file: Path, root: Path) -> set[Path]:
    """`file`, and what it imports from under `root`, and so on. All are relative to `root`."""
    used: set[Path] = set()
    waiting = [file.relative_to(root)]
    while waiting:
        source = waiting.pop()
        if source in used or source.suffix != ".py" or not (root / source).is_file():
            continue
        used.add(source)
        waiting += [package / "__init__.py" for package in source.parents[:-1]]
        for module in _imported(ast.parse((root / source).read_bytes()), source):
            waiting += [Path(f"{module}.py"), module / "__init__.py"]
    return used


def _imported(tree: ast.AST, source: Path) -> Iterator[Path]:
    """Where each name that `source` imports would lie, without a suffix."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Path(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = source.parts[: -node.level] if node.level else ()
            package = Path(*start, *(node.module or "").split("."))
            yield from [package, *(package / alias.name for alias in node.names)]
