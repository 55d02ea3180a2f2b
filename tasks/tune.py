"""`--tune`: choose the jury size and ω by the paper's rules, on the validation rows alone."""

from dataclasses import dataclass

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.cost import Cost
from fairjudge.core.search.tuning import Trial, best_omega, improves
from fairjudge.errors import InputError
from fairjudge.methods.problem import Setup
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.problem import problem_for, setup_for
from fairjudge.pipeline.sizes import Sizes, choose_sizes
from fairjudge.report.confirmation import measure
from fairjudge.settings import Settings
from fairjudge.tasks.evaluate import validation_counts
from fairjudge.tasks.jury import build_jury, prune
from fairjudge.tasks.select import select, selection_in
from fairjudge.tasks.stage import Data, stage


@dataclass(frozen=True)
class Tuned:
    best: Trial
    trials: list[Trial]
    cost: Cost
    prompts_asked: int


def sizes_to_try(setup: Setup, labels: list[str]) -> list[Sizes]:
    """In rising order, as far as the cells allow. A given --jury-size is the only one."""
    settings = setup.settings
    if "omega" not in METHODS[settings.method].depends_on:
        raise InputError(
            f"--tune chooses ω and the jury size, which {settings.method} does not use."
        )
    if len(set(setup.validation.cells.tolist())) < setup.shape[0] * setup.shape[1]:
        raise InputError(
            "--tune needs validation rows of every group and label. Use more data, or raise "
            "--max-validation-rows."
        )
    found: list[Sizes] = []
    for size in [settings.jury_size] if settings.jury_size else sorted({*settings.tune_jury_sizes}):
        try:
            sized = settings.model_copy(update={"jury_size": size})
            found.append(choose_sizes(sized, setup.train, labels))
        except InputError:
            if not found:
                raise
    return found


@stage
def tune(settings: Settings, data: Data, embeddings: TableRef) -> Tuned:
    """The jury size comes first, at the given ω; then ω, at that size."""
    workspace, setup = Workspace(settings.workspace), setup_for(settings, data)
    trials: dict[tuple[int, float], Trial] = {}
    cost, asked = Cost(), 0

    def attempt(sizes: Sizes, omega: float) -> Trial:
        nonlocal cost, asked
        if (sizes.jury_size, omega) not in trials:
            tried = settings.model_copy(update={"omega": omega})
            jury = build_jury.fn(tried, data, embeddings, sizes)
            pools = prune.fn(tried, data, embeddings, jury, sizes.candidates)
            chosen = select.fn(tried, data, settings.method, pools)
            title = f"Validating m={sizes.jury_size}, ω={omega}"
            with problem_for(setup, data, title, len(setup.validation)) as (problem, score):
                counts = validation_counts(problem, selection_in(workspace, chosen.demonstrations))
            found = measure(counts, setup.gap)
            figures = found["accuracy"], found["gap"], found["collapsed"]
            trials[sizes.jury_size, omega] = Trial(sizes.jury_size, omega, *figures)
            cost += chosen.cost + score.cost
            asked += workspace.read_note(chosen.demonstrations)["prompts_asked"] + score.asked
        return trials[sizes.jury_size, omega]

    sizes, *larger = sizes_to_try(setup, workspace.read_note(data.rows)["labels"])
    for other in larger:
        if not improves(attempt(sizes, settings.omega), attempt(other, settings.omega)):
            break
        sizes = other
    best = best_omega([attempt(sizes, omega) for omega in settings.tune_omegas])
    return Tuned(best, list(trials.values()), cost, asked)
