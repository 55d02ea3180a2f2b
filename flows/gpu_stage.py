"""The one flow of the GPU pool."""

from importlib import import_module
from pathlib import Path

from prefect import flow

from fairjudge.errors import InputError
from fairjudge.pipeline.handoff import GPU_STAGES, answer_handoff


@flow(name="fairjudge-gpu-stage", persist_result=False)
def gpu_stage_flow(stage: str, handoff: Path) -> None:
    """Run one stage. Its arguments and its result are references to tables, kept in two files."""
    if not handoff.exists():
        raise InputError(
            f"This worker cannot see {handoff}. Mount the workspace at the same path on every host."
        )
    module = import_module(f"fairjudge.{GPU_STAGES[stage][1]}")
    answer_handoff(getattr(module, stage), handoff)
