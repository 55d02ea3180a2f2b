"""What a job announces, against the work that it then does."""

import polars as pl
import pytest

from tests.support import in_memory, models
from tests.support.models import SMALL
from tests.support.tiny import QWEN_3_5, make_model, saved

SCORES = "python:tests.support.scores:model"
SEARCH = SMALL | {"label": "rich", "group": "Gender"}
SEARCH |= {"search": "exhaustive", "candidates": 6, "jury_size": 2, "k": 2}
SEARCH |= {"max_train_rows": 100, "max_test_rows": 30, "flip_rows": 0, "compare": "none"}


@pytest.fixture(scope="module")
def adult():
    """Some rows of the Adult data, as a user's table."""
    table = in_memory.ingest("adult", max_train_rows=600, max_validation_rows=1, max_test_rows=1)
    return pl.DataFrame(table.cells).with_columns(rich=table.rows["label"])


def estimate_of(rows, **settings):
    return in_memory.inspect(rows, **SEARCH | settings)["estimate"]


@pytest.mark.parametrize("method", ["judge", "fcg"])
def test_the_texts_to_embed_are_those_that_get_embedded(adult, method):
    settings = {"method": method, "fcg_rounds": 1, "fcg_rows": 20, "model": SCORES}
    models.embedded.clear()
    in_memory.run(adult, **SEARCH | settings)
    assert estimate_of(adult, **settings)["rows_to_embed"] == len(models.embedded)


def test_a_hybrid_is_counted_without_what_only_packed_rows_share(adult, tiny_folder, tmp_path):
    saved(make_model("qwen3_5_text", **QWEN_3_5), tmp_path)
    hybrid = {"model": tmp_path, "template": "pattern", "max_features": 4}
    estimated = estimate_of(adult, **hybrid)["tokens"]
    computed = in_memory.run(adult, **SEARCH | hybrid).result["cost"]["tokens_computed"]
    assert estimated == pytest.approx(computed, rel=0.25)
    assert estimated > 1.5 * estimate_of(adult, **hybrid | {"model": tiny_folder})["tokens"]
