"""How many prompts and tokens a job will take."""

from collections.abc import Mapping

from fairjudge.connectors.models.local import LocalModel
from fairjudge.documents import Estimate
from fairjudge.fitting.checks import as_prompted
from fairjudge.fitting.evaluating import evaluation_prompts
from fairjudge.fitting.job import Job
from fairjudge.fitting.rivals import outside_rivals
from fairjudge.fitting.selecting import texts_to_embed
from fairjudge.fitting.serializing import held_back_rows
from fairjudge.fitting.token_count import TokenCount
from fairjudge.methods import calibration_prompts
from fairjudge.model.problem import Setup, Work
from fairjudge.table.table import Table


def estimate_cost(
    job: Job, table: Table, setup: Setup, work: Mapping[str, Work], model: LocalModel | None
) -> Estimate:
    """Counts all the work, including any that the workspace has already stored.

    `work` has each method's search. Without a `model`, tokens are judged by the texts' length.
    """
    k, test_rows = job.settings.k, len(held_back_rows(table))
    prompted = as_prompted(job.method, setup)
    count = TokenCount(prompted.template, prompted.train.texts, model)
    answers = dict.fromkeys(work, test_rows)
    answers[job.settings.method] = evaluation_prompts(job, setup, test_rows)
    answers[job.settings.method] += sum(rival.prompts for rival in outside_rivals(job, table))
    search = prompts = most = 0
    tokens = plain_tokens = 0.0
    for name, method in job.methods.items():
        if not job.asks_model(method):
            continue
        own, shots = work[name], k if method.shots else 0
        answered = answers[name] + calibration_prompts(method, setup)
        at_most = own.at_most or own.prompts
        # A greedy search's prompts grow from one demonstration to k.
        shots_in_search = (k + 1) / 2 if method.takes_omega else k
        tokens += count.search(own.prompts, own.together, shots_in_search, own.other_rows)
        if not (method.has_predictor(job.settings) or method.fits_threshold):  # A prompt a row.
            tokens += answered * count.whole(shots)
        else:
            tokens += count.one_prompt(answered, shots)
        plain_tokens += at_most * count.whole(shots_in_search) + answered * count.whole(shots)
        search += own.prompts
        prompts += own.prompts + answered
        most += at_most + answered
    to_embed = {text for method in job.methods.values() for text in texts_to_embed(method, setup)}
    return {
        "jurors": max(own.jurors for own in work.values()),
        "candidates": max(own.candidates for own in work.values()),
        "rows_to_embed": len(to_embed),
        "prompts": prompts,
        "prompts_at_most": most,
        "search_prompts": search,
        "evaluation_prompts": prompts - search,
        "tokens": round(tokens),
        "plain_loop_tokens": round(plain_tokens),
        "tokenizer_used": model is not None,
    }
