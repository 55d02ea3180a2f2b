"""Record the run, and show its result in Prefect."""

from fairjudge.addresses import Place, place_of
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.pipeline.record.result import Outcome
from fairjudge.pipeline.record.stage import record_run
from fairjudge.pipeline.records import CellOfStudy
from fairjudge.tasks.job import Job
from fairjudge.tasks.stage import stage

_SHOWN = ("method", "accuracy", "balanced_accuracy", "dp_gap", "eo_gap", "mutual_information")


@stage
def record(job: Job, outcome: Outcome, cell: CellOfStudy | None = None) -> Place:
    """Returns the path of `result.json`."""
    result = record_run(job, outcome, cell)
    methods = {job.settings.method: result, **result["comparisons"]}
    show_table("demonstrations", result["demonstrations"])
    show_table("metrics", [{"method": n, **one["metrics"]} for n, one in methods.items()], _SHOWN)
    return place_of(result["out"]) / "result.json"
