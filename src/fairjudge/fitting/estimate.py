"""How many prompts and tokens a job will take."""

import math
import operator
from collections.abc import Mapping
from itertools import pairwise, takewhile

import numpy as np

from fairjudge.connectors.models.local import LocalModel
from fairjudge.core.prompts import Template
from fairjudge.documents import Estimate
from fairjudge.fitting.checks import as_prompted
from fairjudge.fitting.evaluating import evaluation_prompts
from fairjudge.fitting.job import Job
from fairjudge.fitting.rivals import outside_rivals
from fairjudge.fitting.selecting import texts_to_embed
from fairjudge.fitting.serializing import held_back_rows
from fairjudge.methods import calibration_prompts
from fairjudge.model.problem import Setup, Work
from fairjudge.table.table import Table

# Between what GPT-2's and SmolLM2's tokenizers give on the four data sets.
_CHARACTERS_A_TOKEN = 3.4
_TEXTS_COUNTED = 500


def estimate_cost(
    job: Job, table: Table, setup: Setup, work: Mapping[str, Work], model: LocalModel | None
) -> Estimate:
    """Count all the work, including any that the workspace has already stored.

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
        planned, shots = work[name], k if method.shots else 0
        answered = answers[name] + calibration_prompts(method, setup)
        at_most = planned.at_most or planned.prompts
        # A greedy search's prompts grow from one demonstration to k.
        shots_in_search = (k + 1) / 2 if method.takes_omega else k
        tokens += count.search(
            planned.prompts, planned.together, shots_in_search, planned.other_rows
        )
        if not (method.has_predictor(job.settings) or method.fits_threshold):  # A prompt a row.
            tokens += answered * count.whole(shots)
        else:
            tokens += count.one_prompt(answered, shots)
        plain_tokens += at_most * count.whole(shots_in_search) + answered * count.whole(shots)
        search += planned.prompts
        prompts += planned.prompts + answered
        most += at_most + answered
    to_embed = {text for method in job.methods.values() for text in texts_to_embed(method, setup)}
    return {
        "jurors": max(planned.jurors for planned in work.values()),
        "candidates": max(planned.candidates for planned in work.values()),
        "rows_to_embed": len(to_embed),
        "prompts": prompts,
        "prompts_at_most": most,
        "search_prompts": search,
        "evaluation_prompts": prompts - search,
        "tokens": round(tokens),
        "plain_loop_tokens": round(plain_tokens),
        "tokenizer_used": model is not None,
    }


class TokenCount:
    """Counts what the engine will compute. Without a model, it goes by the texts' length."""

    def __init__(self, template: Template, texts: list[str], model: LocalModel | None) -> None:
        self._texts = texts
        self._model = model
        self._is_packed = model is None or model.checkpoint.is_packed
        bare = template.prompt([])
        # A digit usually follows a token for the space.
        self._cue = bare.after + (" " if template.labels[0][0].isdigit() else "")
        self._label_tokens = 0
        if model:  # Of each label, all but the last token are computed.
            [encoded] = model.checkpoint.encoder.encode([bare.fill(texts[0])], template.labels)
            self._label_tokens = sum(len(tail) - 1 for tail in encoded.tails)
        self._wording = self.mean([bare.before + template.lead_in])
        self._row = self.mean([text + self._cue for text in _sample(texts)]) + self._label_tokens

    def mean(self, texts: list[str]) -> float:
        if self._model:
            return float(np.mean(self._model.checkpoint.encoder.count(_sample(texts))))
        return float(np.mean([len(text) for text in _sample(texts)])) / _CHARACTERS_A_TOKEN

    def whole(self, shown: float) -> float:
        """Count those of one prompt with this many demonstrations."""
        return self._wording + self._row * (shown + 1)

    def one_prompt(self, rows: int, shown: int) -> float:
        """Count those of this many rows, all under the same demonstrations."""
        return self.whole(shown) - self._row + rows * self._query(rows) if rows else 0

    def search(self, prompts: int, together: int, shown: float, other_rows: float = 0) -> float:
        """Count those of a search. `together` and `other_rows` are as in `Work`."""
        others = other_rows * self._row
        if not self._is_packed:  # It keeps one set of demonstrations, and computes the next whole.
            others = max(others, prompts / together * (self.whole(shown) - self._row))
        return prompts * self._query(together) + others if prompts else others

    def _query(self, together: int) -> float:
        ends = _unshared_ends(self._texts, together, self._cue)
        share_new = sum(map(bool, ends)) / len(ends)
        if self._is_packed:
            return self.mean(ends) + share_new * self._label_tokens
        # The whole row is computed again for each further token of a label.
        return share_new * self._row * (1 + self._label_tokens)


def _sample(texts: list[str]) -> list[str]:
    return texts[:: math.ceil(len(texts) / _TEXTS_COUNTED)]


def _unshared_ends(texts: list[str], together: int, cue: str) -> list[str]:
    """Cut from each query what it shares, if random rows are scored in sorted groups this large."""
    drawn = np.random.default_rng(0).permutation(len(texts))[: max(together, _TEXTS_COUNTED)]
    ends = []
    for group in np.array_split(drawn, max(1, len(drawn) // together)):
        for earlier, text in pairwise(["", *sorted(texts[row] for row in group)]):
            shared = len(list(takewhile(bool, map(operator.eq, earlier, text))))
            # A repeated row is read from the store.
            ends.append("" if text == earlier else text[shared:] + cue)
    return ends
