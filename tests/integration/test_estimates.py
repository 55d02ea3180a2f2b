"""What a job announces, against the work that it then does. Nothing here is timed."""

import pytest

import fairjudge
from fairjudge.countdown import Countdown
from tests.support import models
from tests.support.models import SMALL
from tests.support.tiny import QWEN_3_5, make_model, saved, saved_embedder

SEARCH = SMALL | {"search": "exhaustive", "candidates": 6, "jury_size": 2, "k": 2}
SEARCH |= {"max_train_rows": 100, "max_test_rows": 30, "flip_rows": 0, "compare": "none"}


@pytest.fixture
def settings(tmp_path, tiny_folder):
    embedder = saved_embedder(tmp_path / "embedder")
    return SEARCH | {"model": tiny_folder, "embedder": embedder, "workspace": tmp_path / "work"}


@pytest.fixture
def slow_machine(monkeypatch):
    """So that a tiny model's work is announced in whole seconds."""
    monkeypatch.setattr("fairjudge.engine.speed._peak_rate", lambda device, dtype: 1e8)


def estimate_of(source="adult", **settings):
    return fairjudge.inspect(source, **settings)["estimate"]


@pytest.mark.usefixtures("slow_machine")
def test_the_announced_time_includes_embedding(settings):
    few, many = (estimate_of(**settings | {"max_train_rows": rows}) for rows in (100, 1000))
    assert (few["rows_to_embed"], many["rows_to_embed"]) == (100, 1000)
    assert many["embedding_seconds"] == pytest.approx(10 * few["embedding_seconds"], rel=0.05)
    assert many["seconds"] > many["embedding_seconds"] + many["scoring_seconds"]


def test_an_embedder_that_cannot_be_opened_does_not_stop_inspect(settings, tmp_path):
    estimate = estimate_of(**settings | {"embedder": str(tmp_path / "missing")})
    assert estimate["embedding_seconds"] == 0
    assert estimate["seconds"] > 0


@pytest.mark.parametrize("method", ["judge", "fcg"])
def test_the_texts_to_embed_are_those_that_get_embedded(tmp_path, method):
    settings = SEARCH | {"method": method, "fcg_rounds": 1, "fcg_rows": 20, "workspace": tmp_path}
    models.embedded.clear()
    fairjudge.run("adult", **settings)
    # A repeated row is embedded once.
    assert 0 <= estimate_of(**settings)["rows_to_embed"] - len(models.embedded) <= 2


@pytest.mark.usefixtures("slow_machine")
def test_the_time_left_follows_a_run_from_its_plan_to_its_end(settings, monkeypatch):
    said, seconds_left = [], Countdown.seconds_left

    def noting(countdown):
        stages = countdown._stages
        said.append((seconds_left(countdown), sum(s.tokens_left + s.texts_left for s in stages)))
        return said[-1][0]

    planned = estimate_of(**settings)
    monkeypatch.setattr(Countdown, "seconds_left", noting)
    fairjudge.run("adult", **settings)
    seconds, work = zip(*said, strict=True)
    assert seconds[0] > planned["scoring_seconds"] + planned["embedding_seconds"] - 1
    assert work[0] == pytest.approx(planned["tokens"] + planned["rows_to_embed"], abs=5)
    assert planned["tokens"] in work, "after embedding"
    assert planned["stages"][-1]["tokens"] in work, "after the search"
    assert work[-1] == 0


def test_a_hybrid_is_counted_without_what_only_packed_rows_share(settings, tmp_path):
    saved(make_model("qwen3_5_text", **QWEN_3_5), tmp_path / "hybrid")
    hybrid = settings | {"model": tmp_path / "hybrid", "template": "pattern", "max_features": 4}
    estimated = estimate_of(**hybrid)["tokens"]
    computed = fairjudge.run("adult", **hybrid)["cost"]["tokens_computed"]
    assert estimated == pytest.approx(computed, rel=0.25)
    assert estimated > 1.5 * estimate_of(**hybrid | {"model": settings["model"]})["tokens"]


def test_a_method_that_may_drop_columns_is_expected_to(settings):
    race = settings | {"method": "judge-plus", "template": "pattern", "max_train_rows": 400}
    columns = fairjudge.inspect("adult", **race)["shown_columns"]
    free = estimate_of(**race, max_features=len(columns))
    assert free["tokens"] < 0.6 * estimate_of(**race)["tokens"]
