"""Write into an output folder, which may hold a user's files too.

One rule holds: only a file that fairjudge wrote, and that is unchanged, is replaced or deleted.
The folder's `RECORD` has the digests by which such files are known.
"""

import hashlib
import itertools
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock

from fairjudge.addresses import Place, is_address, is_bucket, place_of
from fairjudge.connectors.sources.overlap import is_part_of
from fairjudge.connectors.store.files import (
    digest,
    naming_bucket_faults,
    read_json_if_whole,
    replacing,
    require_writable,
    write_json,
)
from fairjudge.errors import InputError
from fairjudge.progress import say

RECORD = ".fairjudge-files.json"
LABEL_NEXT_FILE = "label-next.csv"
SCORECARD_FILE = "scorecard.csv"

# The last name of each list is the document that marks the folder as finished.
AUDIT_FILES = ("report.html", "flipped-pairs.csv", "impact-ratios.csv", "result.json")
RUN_FILES = (
    *("prompt.txt", "classifier.json", "demonstrations.json", "predictions.parquet"),
    *(SCORECARD_FILE, LABEL_NEXT_FILE, "gate.json", "report-redacted.html", *AUDIT_FILES),
)
STUDY_FILES = ("tables.md", "tables.tex", "tables.csv", "plot-*.png", "study.json")


def require_safe_to_write(
    out: Place, inputs: Iterable[str | Place | None] = (), names: Sequence[str] = RUN_FILES
) -> None:
    """Refuse, before any work, to write `names` over one of the `inputs` or over a user's file.

    An input is a file, a folder or a pattern. Two things are no reason to refuse, because
    `move_into` keeps them: labels that were typed into `label-next.csv`, and the files of a run
    from a release that recorded no digests.
    """
    require_writable(out, "--out")
    with naming_bucket_faults(out, InputError):
        in_the_way = _names_in(out, names)
        given = [str(source) for source in inputs if source]
        files = [place_of(text) for text in given if is_bucket(text) or not is_address(text)]
        for name, source in itertools.product(in_the_way, files):
            if is_part_of(out / name, source):
                raise InputError(
                    f"{out / name} is an input, and the results would take its place. Move it out "
                    "of that folder, or choose another with --out."
                )
        record = _read_record(out)
        document = read_json_if_whole(out / names[-1])
        if isinstance(document, dict) and "mlflow_run_id" in document and names[-1] not in record:
            return
        for name in in_the_way:
            if name != LABEL_NEXT_FILE and _digest_of(out / name) not in record.get(name, []):
                raise InputError(
                    f"{out / name} is not as fairjudge wrote it, and the results would take its "
                    "place. Rename it, or choose another folder with --out."
                )


def move_into(out: Place, finished: Path, names: Sequence[str]) -> None:
    """Replace the files `names` of `out` by those of them that the folder `finished` has.

    A name may be a pattern. A file in the way that is not as fairjudge wrote it moves to a new
    folder `kept-N`. All the old files leave before a new one comes, and the last of `names` is the
    first to leave and the last to come, so the folder never mixes two runs.
    """
    new_names = _names_in(finished, names)
    # Not in a workspace, because runs of two workspaces may share one folder.
    lock = Path(tempfile.gettempdir(), f"fairjudge-{digest(str(out), str(Path.home()))}.lock")
    with naming_bucket_faults(out), FileLock(lock), ExitStack() as arrivals:
        for name in reversed(new_names):
            shutil.copyfile(finished / name, arrivals.enter_context(replacing(out / name)))

        record = _read_record(out)
        old = {name: _digest_of(out / name) for name in _names_in(out, names)}
        unchanged = [name for name in old if old[name] in record.get(name, [])]
        # Both digests are recorded, so that either file is known if this is interrupted.
        record |= {name: [old[name]] for name in unchanged}
        for name in new_names:
            record.setdefault(name, []).append(_digest_of(finished / name))
        write_json(out / RECORD, record)

        _keep(out, [name for name in reversed(old) if name not in unchanged])
        for name in reversed(unchanged):
            (out / name).unlink()


def write_into(out: Place, name: str, text: str) -> None:
    """Add one file to an output folder, by the same rule as `move_into`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(text.encode())
        move_into(out, Path(folder), [name])


def _keep(out: Place, names: Sequence[str]) -> None:
    if not names:
        return
    folders = (out / f"kept-{number}" for number in itertools.count(1))
    kept = next(folder for folder in folders if not folder.exists())
    if isinstance(kept, Path):
        kept.mkdir()
    for name in names:
        (out / name).rename(str(kept / name))
    say(f"Moved to {kept}, so that no work of yours is lost: {', '.join(sorted(names))}.")


def _names_in(folder: Place, patterns: Sequence[str]) -> list[str]:
    """Letter case is ignored, as some disks ignore it."""
    present = sorted(file.name for file in folder.glob("*"))
    return [name for pattern in patterns for name in present if fnmatchcase(name.lower(), pattern)]


def _read_record(out: Place) -> dict[str, list[str]]:
    record = read_json_if_whole(out / RECORD)
    return record if isinstance(record, dict) else {}


def _digest_of(file: Place) -> str:
    if not file.is_file():
        return "no file"
    return hashlib.sha256(file.read_bytes()).hexdigest()
