"""The one flow of the GPU pool."""

from importlib import import_module

from prefect import flow

from fairjudge.addresses import place_of
from fairjudge.connectors.store.bucket_faults import naming_bucket_faults
from fairjudge.errors import InputError
from fairjudge.tasks.handoff import GPU_STAGES, answer_handoff


@flow(name="fairjudge-gpu-stage", persist_result=False)
def gpu_stage_flow(stage: str, handoff: str) -> None:
    """Run one stage. Its arguments and its result are references to tables, kept in two files."""
    place = place_of(handoff)
    with naming_bucket_faults(place):
        is_there = place.exists()
    if not is_there:
        raise InputError(
            f"This worker cannot see {handoff}. Put the workspace in a bucket, or mount it at the "
            "same path on every host."
        )
    module = import_module(f"fairjudge.{GPU_STAGES[stage][1]}")
    answer_handoff(getattr(module, stage), place)
