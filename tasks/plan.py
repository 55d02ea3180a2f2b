"""Check that the job can run, and size its jury and pool."""

from fairjudge.judge.sizes import Sizes
from fairjudge.pipeline.plan.stage import make_plan
from fairjudge.pipeline.records import Data
from fairjudge.tasks.job import Job
from fairjudge.tasks.stage import stage


@stage
def plan(job: Job, data: Data) -> Sizes:
    return make_plan(job, data).sizes
