"""The entailment model on the fast layers, against a plain pass through transformers."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from fairjudge.connectors.models.entailment import Entailment
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError
from tests.support.tiny import VOCABULARY, adult, saved_encoder

TEXTS = [example.text[: 20 + 9 * number] for number, example in enumerate(adult()[:8])]
SENTENCES = ["Age: 39", "Workclass: Private"]


def saved_classifier(folder, labels=("contradiction", "Entailment", "neutral"), window=256):
    config = AutoConfig.for_model(
        "deberta-v2",
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=48,
        pooler_hidden_size=32,
        vocab_size=VOCABULARY,
        initializer_range=0.5,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        id2label=dict(enumerate(labels)),
    )
    return saved_encoder(folder, AutoModelForSequenceClassification, config, window)


def plain_odds(name, text, sentence):
    inputs = AutoTokenizer.from_pretrained(name)(text, sentence, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits
    return float(torch.logit(logits.double().softmax(-1)[0, 1]))


def test_the_odds_are_those_of_a_plain_pass(tmp_path):
    name = saved_classifier(tmp_path)
    reader = Entailment(name, "cpu")
    expected = [[plain_odds(name, text, sentence) for sentence in SENTENCES] for text in TEXTS]
    assert np.std(expected) > 0.1
    assert_allclose(reader.stored(None, TEXTS, SENTENCES), expected, atol=1e-3)
    assert not any(type(module) is torch.nn.Linear for module in reader._encoder._model.modules())


def test_a_long_text_counts_as_its_best_piece(tmp_path):
    name = saved_classifier(tmp_path, window=48)
    reader, text = Entailment(name, "cpu"), " ".join(TEXTS[-2:])
    pieces = reader._encoder.pieces([text], reader._encoder.room_beside(SENTENCES))[text]
    assert len(pieces) > 1
    assert "".join(pieces) == text
    best = [max(plain_odds(name, piece, sentence) for piece in pieces) for sentence in SENTENCES]
    assert_allclose(reader.stored(None, [TEXTS[0], text], SENTENCES)[1], best, atol=1e-3)


def test_a_model_without_the_label_is_refused(tmp_path):
    reader = Entailment(saved_classifier(tmp_path, ("negative", "positive")), "cpu")
    with pytest.raises(InputError, match="has no label entailment"):
        reader.stored(None, TEXTS, SENTENCES)


ASKED = []


def fails_once(pairs):
    ASKED.append(len(pairs))
    if len(ASKED) == 2:
        raise MemoryError
    return [len(text) for text, _ in pairs]


def test_work_that_was_finished_before_a_failure_is_not_repeated(tmp_path):
    workspace, texts = Workspace(tmp_path), ["a" * length for length in range(1, 201)]
    name = f"python:{__name__}:fails_once"
    with pytest.raises(Exception, match="MemoryError"):
        Entailment(name, "cpu").stored(workspace, texts, SENTENCES)
    odds = Entailment(name, "cpu").stored(workspace, texts, SENTENCES)
    assert odds[:, 0].tolist() == list(range(1, 201))
    assert ASKED[0] + ASKED[2] == 400
