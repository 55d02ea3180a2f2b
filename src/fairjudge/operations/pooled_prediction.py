"""`predict --deployed`: the parts of a table, shared among the GPU pool's workers."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.orchestration.embedded import require_server
from fairjudge.connectors.orchestration.pools import GPU_STAGE, capacity_of, run_on_pool
from fairjudge.connectors.tables.grid import Grid
from fairjudge.model.file import SavedClassifier
from fairjudge.operations.sending import parcel_for_one_job
from fairjudge.prediction_parts import Part, split_into_parts
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.tasks.handoff import Handoff, discarding
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.predict import answer_parts


def answer_on_pool(
    saved: SavedClassifier, settings: Settings, blocks: Iterable[Grid], folder: Path
) -> list[tuple[Part, Place]]:
    """Each part, which lies in `folder`, with the file of its answers."""
    require_server()
    workers = capacity_of(GPU_STAGE)
    parts = list(split_into_parts(blocks, folder, workers))
    with open_job(settings) as job, parcel_for_one_job(job.workspace) as parcel:
        parcel.add_files(settings, job.models.module_folders)
        copies = [replace(part, file=str(parcel.add_copy(Path(part.file)))) for part in parts]
        shares = [copies[turn::workers] for turn in range(min(workers, len(parts)))]
        sent = parcel.parameter["sent"]
        handoffs = [Handoff(answer_parts, job, (saved, share), sent) for share in shares]
        runs = [
            handoff.pool_run(f"{settings.source_name}, {number} of {len(shares)}")
            for number, handoff in enumerate(handoffs, 1)
        ]
        say(f"Handed to {len(runs)} of the GPU pool's workers. Ctrl-C cancels the work.")
        with discarding(handoffs):
            for fault in filter(None, run_on_pool(GPU_STAGE, runs, settings.worker_wait)):
                raise fault
            files = {
                part.first_row: place_of(file)
                for share, handoff in zip(shares, handoffs, strict=True)
                for part, file in zip(share, handoff.result(), strict=True)
            }
    return [(part, files[part.first_row]) for part in parts]
