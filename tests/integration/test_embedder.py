"""The embedder on the fast layers, against sentence-transformers' own pass."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer

from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.engine.devices import pick_dtype
from tests.support.tiny import adult, saved_embedder

TEXTS = [example.text[: 40 + 9 * number] for number, example in enumerate(adult()[:20])]


@pytest.mark.parametrize("family", ["bert", "mpnet"])
@pytest.mark.parametrize(("fastest", "tolerance"), [(False, 1e-5), (True, 0.01)])
def test_vectors_are_those_of_a_plain_pass(tmp_path, family, fastest, tolerance):
    name = saved_embedder(tmp_path, family)
    embedder = Embedder(name, "cpu", fastest=fastest)
    expected = SentenceTransformer(name, device="cpu").encode(TEXTS)
    assert_allclose(embedder(TEXTS), expected, atol=tolerance)
    assert not any(type(module) is torch.nn.Linear for module in embedder._encoder._model.modules())


def test_an_embedder_that_the_fast_layers_break_runs_without_them(tmp_path, monkeypatch):
    def spoil(model, dtype):
        next(model.parameters()).data *= -1

    monkeypatch.setattr("fairjudge.engine.sentences.use_fast_layers", spoil)
    name = saved_embedder(tmp_path)
    assert np.array_equal(
        Embedder(name, "cpu")(TEXTS[:1]), SentenceTransformer(name, device="cpu").encode(TEXTS[:1])
    )


def test_vectors_of_another_precision_are_stored_apart(tmp_path):
    usual, fastest = (Embedder(saved_embedder(tmp_path), "cpu", fastest=flag) for flag in (0, 1))
    is_narrower = pick_dtype("cpu", "fastest") == "bfloat16"
    assert (usual.key != fastest.key) == ("dtype" in fastest.description) == is_narrower


def test_rows_longer_than_the_embedder_reads_get_one_warning(tmp_path):
    embedder = Embedder(saved_embedder(tmp_path, window=32), "cpu")
    short = ["Age: 39", "Age: 40"]
    assert embedder.warnings(short) == []
    [warning] = embedder.warnings([*short, adult()[0].text])
    assert warning.startswith("1 of 3 rows are longer than the 32 tokens")


def test_a_long_text_is_read_whole_and_never_from_a_stored_cut(tmp_path):
    name = saved_embedder(tmp_path / "embedder", window=32)
    workspace = Workspace(tmp_path / "workspace")
    start = "Age: 39, Workclass: State-gov. " * 8
    texts = ["Age: 39", start + "It fits well.", start + "良好客户" * 20]
    cut = Embedder(name, "cpu").stored(workspace, texts)
    embedder = Embedder(name, "cpu", reads_whole=True)
    whole = embedder.stored(workspace, texts)
    assert_allclose(cut[1], cut[2], atol=1e-5)
    assert not np.allclose(whole[1], whole[2], atol=1e-2)
    assert whole[0].tolist() == cut[0].tolist()

    plain = SentenceTransformer(name, device="cpu")
    pieces = embedder._encoder.pieces(texts)[texts[2]]
    assert "".join(pieces) == texts[2]
    assert max(map(len, plain.tokenizer(pieces)["input_ids"])) <= 32
    mean = np.array([len(piece) for piece in pieces]) @ plain.encode(pieces)
    assert_allclose(whole[2] / np.linalg.norm(whole[2]), mean / np.linalg.norm(mean), atol=1e-5)
