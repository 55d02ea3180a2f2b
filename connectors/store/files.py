"""Hashing, reading and writing files, on a disk or in a bucket. A crash never leaves half of one."""

import gzip
import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from fairjudge.addresses import Place, is_bucket
from fairjudge.connectors.orchestration.faults import causes
from fairjudge.errors import FairjudgeError, InputError

_DRIVERS = ("botocore", "aiobotocore", "s3fs", "gcsfs", "google", "adlfs", "azure", "aiohttp")


def is_from_a_bucket(error: BaseException) -> bool:
    return any(type(cause).__module__.startswith(_DRIVERS) for cause in causes(error))


@contextmanager
def naming_bucket_faults(
    place: Place | None, kind: type[FairjudgeError] = FairjudgeError
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_own = is_bucket(str(place)) and is_from_a_bucket(error)
        if isinstance(error, FairjudgeError) or not is_own:
            raise
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise kind(
            f"Cannot use {place}: {reason}. Check that the bucket is there, that it answers, and "
            "your credentials for it. The same command then continues: finished work is kept."
        ) from error


def digest(*parts: Any) -> str:
    """Make a name for whatever `parts` determine."""
    canonical = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    """Hash the content. A gzipped file hashes like the file inside it."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def partial_name() -> str:
    """Name a file that is not finished. `fairjudge disk` knows these names."""
    return f".{uuid.uuid4().hex}.partial"


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    if not isinstance(path, Path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "partial")
            path.fs.put_file(str(Path(folder, "partial")), path.path)  # It appears whole, or not.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name())
    try:
        yield partial
        with suppress(OSError):  # A file that is replaced is not opened to more people.
            partial.chmod(partial.stat().st_mode & (path.stat().st_mode | 0o700))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Place, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def write_json(path: Place, document: Any) -> None:
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def create_if_absent(file: Place) -> bool:
    """Make an empty file. Of all the processes that try this at once, only one succeeds."""
    try:
        if isinstance(file, Path):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(exist_ok=False)
        else:
            file.fs.pipe_file(file.path, b"", mode="create")
    except OSError:  # S3 has another error for the loser of two that came at the same moment.
        if file.exists():
            return False
        raise
    return True


def copy_tree(origin: Place, target: Place) -> None:
    """Copy a file, or all that is in a folder."""
    files = [origin] if origin.is_file() else [path for path in origin.rglob("*") if path.is_file()]
    for file in files:
        with (
            replacing(target.joinpath(*file.parts[len(origin.parts) :])) as partial,
            file.open("rb") as content,
            partial.open("wb") as copy,
        ):
            shutil.copyfileobj(content, copy)


def remove(place: Place) -> None:
    """Delete a file or a folder, if it is there."""
    if not isinstance(place, Path):
        with suppress(FileNotFoundError):
            place.fs.rm(place.path, recursive=True)
    elif place.is_dir():
        shutil.rmtree(place, ignore_errors=True)
    else:
        place.unlink(missing_ok=True)


def read_at_once(file: Place) -> bytes:
    """Read in one request, so that it does not matter if a bucket's file is replaced meanwhile."""
    return file.read_bytes() if isinstance(file, Path) else bytes(file.fs.cat_file(file.path))


def read_json_if_whole(path: Place) -> Any:
    """Return None if the file is missing or damaged."""
    try:
        return json.loads(read_at_once(path))
    except (FileNotFoundError, ValueError):
        return None


def is_whole_parquet(path: Place) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not isinstance(path, Path):
        return path.exists()  # A bucket shows no upload that was cut short.
    try:
        pq.read_metadata(path)
    except (OSError, pa.ArrowInvalid):
        return False
    return True


def require_writable(folder: Place, flag: str) -> None:
    probe = folder / partial_name()
    if not isinstance(folder, Path):
        with naming_bucket_faults(folder, InputError):
            probe.write_bytes(b"")
            probe.unlink()
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another with {flag}."
        ) from error


def cache_folder(root: Place) -> Path:
    """Give the folder for what a workspace keeps on each machine. A local one keeps that itself."""
    return root if isinstance(root, Path) else user_cache_path("fairjudge") / digest(str(root))


def on_disk(file: Place) -> Path:
    """The file itself, or a copy of it as the bucket has it now."""
    if isinstance(file, Path):
        return file
    facts = {name.lower(): value for name, value in file.fs.info(file.path).items()}
    copy = user_cache_path("fairjudge") / "files" / digest(str(file), facts.get("etag"))
    if not copy.is_file() or copy.stat().st_size != facts["size"]:
        with replacing(copy) as partial:
            file.fs.get_file(file.path, str(partial))
    return copy
