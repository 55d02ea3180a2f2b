"""From the rows as text to each method's choice."""

from fairjudge.pipeline.records import Chosen, Data, SearchTables
from fairjudge.pipeline.select.search_tables import store_candidates, store_embeddings, store_jury
from fairjudge.pipeline.select.stage import store_selection
from fairjudge.pipeline.select.tuning import tuned_sizes
from fairjudge.tasks.job import Job
from fairjudge.tasks.stage import stage

embed = stage(store_embeddings, "embed")
tune = stage(tuned_sizes, "tune")
build_jury = stage(store_jury, "build_jury")
prune = stage(store_candidates, "prune")
select = stage(store_selection, "select")


def select_each(job: Job, data: Data, search: SearchTables | None) -> dict[str, Chosen]:
    """A task for each method, in one visit to the GPU pool."""
    return {method: select(job, data, method, search) for method in job.methods}
