"""The one flow of the GPU pool, which makes the calls that `tasks/handoff.py` writes down."""

from typing import Any

from prefect import flow

from fairjudge.addresses import place_of
from fairjudge.connectors.store.files import naming_bucket_faults, write_json
from fairjudge.errors import InputError
from fairjudge.fitting.defaults import choose_for_machine
from fairjudge.flows.study import run_cells
from fairjudge.tasks.embed import embed
from fairjudge.tasks.evaluate import evaluate
from fairjudge.tasks.handoff import REPLY_SUFFIX, Handoff, adapters_of
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.predict import answer_parts
from fairjudge.tasks.refresh import contest
from fairjudge.tasks.select import select, tune

_STAGES: list[Any] = [
    choose_for_machine,
    embed,
    tune,
    select,
    evaluate,
    contest,
    answer_parts,
    run_cells,
]
"""A worker runs no function but these."""


@flow(name="fairjudge-gpu-stage", persist_result=False)
def gpu_stage_flow(stage: str, handoff: str) -> None:
    """Call `stage` as the file `handoff` says, and write the result beside that file."""
    file = place_of(handoff)
    with naming_bucket_faults(file):
        if not file.exists():
            raise InputError(
                f"This worker cannot see {handoff}. Put the workspace in a bucket, or mount it at "
                "the same path on every host."
            )
    call = Handoff.model_validate_json(file.read_bytes())
    [function] = [function for function in _STAGES if function.__name__ == stage]
    of_arguments, of_result = adapters_of(function)
    with open_job(call.settings, call.module_folders, call.sent) as job:
        job.models.calls.folder = place_of(call.call_count)
        result = function(job, *of_arguments.validate_python(call.arguments))
        write_json(file.with_suffix(REPLY_SUFFIX), of_result.dump_python(result, mode="json"))
