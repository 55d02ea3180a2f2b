"""`--tune`: choose the jury size and ω by the paper's rules, on the validation rows alone."""

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.metrics import tally
from fairjudge.judge.search.tuning import Trial, best_omega, improves
from fairjudge.judge.sizes import Sizes, sizes_to_try
from fairjudge.pipeline.records import Data, RowsNote, SelectionNote, Tuned
from fairjudge.pipeline.select.problem import problem_for, setup_for
from fairjudge.pipeline.select.search_tables import store_candidates, store_jury
from fairjudge.pipeline.select.stage import store_selection
from fairjudge.tasks.job import Job
from fairjudge.verdicts.confirmation import measure


def tuned_sizes(job: Job, data: Data, embeddings: TableRef) -> Tuned:
    """The jury size comes first, at the given ω; then ω, at that size."""
    settings, workspace, setup = job.settings, job.workspace, setup_for(job, data)
    trials: dict[tuple[int, float], Trial] = {}
    cost, asked, validation = Cost(), 0, setup.validation

    def attempt(sizes: Sizes, omega: float) -> Trial:
        nonlocal cost, asked
        if (sizes.jury_size, omega) not in trials:
            tried = job.changed(omega=omega)
            jury = store_jury(tried, data, embeddings, sizes)
            search = store_candidates(tried, data, embeddings, jury, sizes.candidates)
            chosen = store_selection(tried, data, settings.method, search)
            note = workspace.read_note(chosen.demonstrations, SelectionNote)
            title, rows = f"Validating m={sizes.jury_size}, ω={omega}", len(validation)
            with problem_for(job, job.method, setup, data, title, rows) as (problem, score):
                answers, _ = job.method.answers(problem, note.selection, validation)
            counts = tally(validation.groups, validation.labels, answers, setup.shape)
            found = measure(counts, setup.gap)
            # `sizes_to_try` has made sure of validation rows in every cell.
            assert found["accuracy"] is not None
            assert found["gap"] is not None
            figures = found["accuracy"], found["gap"], found["collapsed"]
            trials[sizes.jury_size, omega] = Trial(sizes.jury_size, omega, *figures)
            cost += chosen.cost + score.cost
            asked += note.prompts_asked + score.asked
        return trials[sizes.jury_size, omega]

    sizes, *larger = sizes_to_try(settings, setup, workspace.read_note(data.rows, RowsNote).labels)
    for other in larger:
        if not improves(attempt(sizes, settings.omega), attempt(other, settings.omega)):
            break
        sizes = other
    best = best_omega([attempt(sizes, omega) for omega in settings.tune_omegas])
    return Tuned(best, list(trials.values()), cost, asked)
