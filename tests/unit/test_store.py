import json
import shutil
import sys

import numpy as np
import pytest

from fairjudge import InputError, Settings
from fairjudge.connectors.models.opening import make_model as open_model
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.vector_cache import VectorCache
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tracking.runs import metric_part
from tests.support.tiny import make_model


def lengths(texts):
    return np.array([[len(text), 0.1] for text in texts])


def never(texts):
    pytest.fail(f"{texts} should have been stored")


def test_batches_before_a_crash_are_kept(tmp_path):
    def failing(texts):
        return lengths(texts) if "a" in texts else 1 / 0

    with pytest.raises(ZeroDivisionError), VectorCache(tmp_path, np.float64) as cache:
        cache.fetch(["a", "bb", "ccc"], failing, batch_size=2)
    found = VectorCache(tmp_path, np.float64).fetch(["bb", "a", "bb"], never, batch_size=2)
    assert found.tolist() == [[2, 0.1], [1, 0.1], [2, 0.1]]


def test_two_writers_merge_their_own_shards(tmp_path):
    with VectorCache(tmp_path, np.float32) as one, VectorCache(tmp_path, np.float32) as other:
        one.fetch(list("abc"), lengths, batch_size=1)
        other.fetch(list("cde"), lengths, batch_size=1)
    assert len(list(tmp_path.iterdir())) == 2
    assert VectorCache(tmp_path, np.float32).fetch(list("abcde"), never, batch_size=1).shape == (
        5,
        2,
    )


def test_a_damaged_shard_is_computed_again(tmp_path):
    VectorCache(tmp_path, np.float64).fetch(["a"], lengths, batch_size=1)
    next(tmp_path.iterdir()).write_bytes(b"PAR1")
    assert VectorCache(tmp_path, np.float64).fetch(["a"], lengths, batch_size=1)[0, 0] == 1


@pytest.fixture
def misses(tmp_path):
    def misses(prompt="Income:", labels=("0", "1"), **settings):
        model = open_model(Settings(source="adult", device="cpu", **settings))
        with stored_scorer(Workspace(tmp_path / "workspace"), model, labels) as score:
            score([prompt])
        return score.cost.prompts_scored == 1

    return misses


def test_anything_that_could_change_a_score_misses_the_cache(misses, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    assert misses(model=folder)
    assert not misses(model=folder)
    assert misses(model=folder, dtype="bfloat16")
    assert misses(model=folder, labels=("no", "yes"))
    assert misses(model=folder, prompt="Income Prediction:")
    make_model("llama", max_position_embeddings=1024, initializer_range=0.1).save_pretrained(folder)
    assert misses(model=folder)


def test_editing_a_python_model_misses_the_cache(misses, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for number in ("1", "22"):
        (tmp_path / "edited.py").write_text(f"def score(prompts, labels): return [[0, {number}]]")
        sys.modules.pop("edited", None)
        assert misses(model="python:edited:score")
        assert not misses(model="python:edited:score")
    assert misses(model="python:edited:score", revision="new weights")


def test_a_newer_workspace_is_refused_by_name(tmp_path):
    (tmp_path / "workspace.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"has format 99.*Upgrade"):
        Workspace(tmp_path)


def test_group_names_become_distinct_metric_names():
    assert metric_part("income>50K") == "income_50K"
    assert metric_part("income<50K", ["income_50K"]) == "income_50K_"
