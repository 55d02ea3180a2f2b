"""Entailment models: how surely a text bears out a sentence, such as a label's definition."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjudge.connectors.models.readers import Reader
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.errors import InputError

if TYPE_CHECKING:
    from fairjudge.engine.sentences import PairEncoder


class Entailment(Reader):
    """A `python:` function takes pairs of a text and a sentence, and gives the log-odds of each."""

    flag = "--entailment-model"
    kind = "an NLI model, such as cross-encoder/nli-deberta-v3-xsmall"

    def stored(
        self,
        workspace: Workspace | None,
        texts: Sequence[str],
        sentences: Sequence[str],
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> Floats:
        """(texts, sentences): the log-odds that each text bears out each sentence.

        A long text is read in pieces, and bears a sentence out as well as its best piece does.
        """
        pieces_of = {text: [text] for text in texts}
        if not self._function:
            pieces_of = self._encoder.pieces(list(texts), self._encoder.room_beside(sentences))
        pieces = [piece for text in texts for piece in pieces_of[text]]
        pairs = [json.dumps([piece, sentence]) for piece in pieces for sentence in sentences]
        share = len(texts) / len(pairs)
        odds = self._fetched(workspace, pairs, lambda count: on_progress(int(share * count)))
        starts = np.cumsum([0, *(len(pieces_of[text]) for text in texts[:-1])])
        return np.maximum.reduceat(odds.reshape(len(pieces), -1), starts).astype(np.float64)

    def _read(self, texts: list[str]) -> Any:
        if not self._function:
            return self._encoder(texts)[:, None]
        return [[odds] for odds in np.ravel(self._function([json.loads(pair) for pair in texts]))]

    @cached_property
    def _encoder(self) -> "PairEncoder":
        from fairjudge.engine.sentences import PairEncoder

        return PairEncoder(self._load_classifier, self._dtype)

    def _load_classifier(self) -> Any:
        from sentence_transformers import CrossEncoder

        model = self._load(CrossEncoder, model_kwargs={"dtype": "float32"})
        names = [str(name).lower() for name in model.config.id2label.values()]
        if "entailment" not in names or len(names) < 2:
            raise InputError(f"{self.flag} {self._name} has no label entailment. Give {self.kind}.")
        return model
