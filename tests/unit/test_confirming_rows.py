"""Which rows confirm a limit: held-out rows, unseen training rows and rows without a label."""

import numpy as np
import pytest

from fairjudge import InputError, Settings
from fairjudge.classifier import Classifier
from fairjudge.connectors.datasets.built_in import BUNDLED
from fairjudge.fitting.ingesting import inputs_of_table
from tests.support import in_memory, loans, models

asked = []


def fair(prompts, labels):
    asked.extend(prompt.rsplit("\n", 1)[1] for prompt in prompts)
    return loans.model([prompt.replace("Male", "male") for prompt in prompts], labels)


ROWS = loans.table(6400)
LABELLED, NEW = ROWS[:401], [row[:-1] for row in [ROWS[0], *ROWS[401:]]]
JOB = loans.TASK | {"model": f"python:{__name__}:fair", "method": "judge-plus", "k": 2}
JOB |= {"max_gap": 0.1, "compare": "none", "flip_rows": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confirming")
    loans.write_csv(folder / "few.csv", LABELLED)
    loans.write_csv(folder / "new.csv", NEW)
    loans.write_csv(folder / "all.csv", ROWS)
    return folder


def run(folder, name, **changes):
    return in_memory.run(folder / name, **JOB | changes).result


def inspect(folder, name, **changes):
    return in_memory.inspect(folder / name, **JOB | changes)


def test_unlabelled_rows_decide_what_400_labelled_ones_cannot(folder):
    before = inspect(folder, "few.csv")
    assert before["confirmable"]["smallest_gap"] > 0.2
    assert any("expect an undecided verdict" in warning for warning in before["warnings"])
    alone = run(folder, "few.csv")["confirmation"]
    assert alone["verdict"] == "too few rows to tell"
    assert alone["rows"] == before["confirmable"]["rows"]
    assert alone["more_rows_needed"] > 0

    after = inspect(folder, "few.csv", unlabelled=folder / "new.csv")
    assert after["confirmable"]["smallest_gap"] < 0.05
    assert after["warnings"] == []
    fitted = in_memory.run(folder / "few.csv", **JOB, unlabelled=folder / "new.csv", min_ratio=0.8)
    result = fitted.result
    found = result["confirmation"]
    assert found["verdict"] == "met"
    assert found["rows"] == alone["rows"] + 6000
    assert result["verdict"]["headline"].startswith("Gap limit of 0.1 and ratio limit of 0.8: met.")

    # The same answers as `predict` gives for that file.
    answers = Classifier(fitted.saved).predict(folder / "new.csv")["prediction"].to_numpy()
    is_male = np.array([row[1] == "Male" for row in NEW[1:]])
    gap = abs(answers[is_male].mean() - answers[~is_male].mean())
    assert found["gap"] == pytest.approx(gap, abs=0.006)


def test_a_tables_own_rows_without_a_label_count_too(folder):
    loans.write_csv(folder / "mixed.csv", LABELLED + [[*row, ""] for row in NEW[1:]])
    found = run(folder, "mixed.csv")["confirmation"]
    assert found["verdict"] == "met"
    assert 2000 < found["rows_by_source"]["unlabelled"] < 6000
    odds = inspect(folder, "mixed.csv", fairness="equalized-odds")
    assert odds["confirmable"]["rows"] <= 200


@pytest.mark.parametrize("method", ["judge-plus", "judge", "random-threshold"])
def test_no_row_both_chooses_and_confirms(folder, method):
    asked.clear()
    sizes = {name: loans.SMALL[name] for name in ("embedder", "jury_size", "candidates")}
    result = run(folder, "all.csv", **sizes, method=method, budget=1500, revision=method)
    searched = result["cost"]["stages"]["select"]["prompts_scored"]
    found, tested = result["confirmation"], result["data"]["splits"]["test"]
    assert found["rows_by_source"]["train"] > 1500
    assert len(set(asked[searched:]) - set(asked[:searched])) == found["rows"]
    assert found["rows_by_source"]["test"] == tested


def test_a_method_that_learns_from_every_training_row_is_confirmed_on_none(folder):
    result = run(folder, "all.csv", method="logistic")
    splits = result["data"]["splits"]
    assert result["confirmation"]["rows"] == splits["validation"] + splits["test"]


@pytest.mark.parametrize(
    "form", ["semicolons", "capital names", "decimal commas", "parquet", "xlsx"]
)
def test_the_file_reads_the_same_in_any_form_and_spelling(folder, form, tmp_path):
    rows = loans.with_column("sex", lambda n, row: f" {row[1].upper()}", NEW[:300])
    loans.FORMS[form](tmp_path / "saved", rows)
    loans.write_csv(tmp_path / "clean.csv", NEW[:300])
    saved, clean = (
        in_memory.serialize(folder / "few.csv", **JOB, unlabelled=tmp_path / name).rows
        for name in ("saved", "clean.csv")
    )
    assert len(clean.filter(role="confirm")) == 299
    assert saved.equals(clean)


def test_rows_of_the_table_itself_and_of_other_groups_are_left_out(folder):
    strangers = [[row[0], "unknown", *row[2:]] for row in NEW[1:8]]
    loans.write_csv(folder / "old.csv", NEW[:101] + strangers + [row[:-1] for row in LABELLED[1:]])
    found = inspect(folder, "few.csv", unlabelled=folder / "old.csv", max_gap=0.5)
    assert found["confirmable"]["rows"] == inspect(folder, "few.csv")["confirmable"]["rows"] + 100
    assert [warning.split(" rows")[0] for warning in found["warnings"]] == ["400"]


def test_ranges_of_a_number_and_a_built_in_data_sets_raw_rows(folder):
    by_age = {"group": "age", "bins": "age=40"}
    found = inspect(folder, "few.csv", **by_age, unlabelled=folder / "new.csv")
    assert found["confirmable"]["rows"] > 6000
    job = models.SMALL | {"method": "random", "max_gap": 0.1}
    table = in_memory.ingest("adult", **job, unlabelled=BUNDLED / "adult/adult.test.gz")
    assert 15_000 < len(table.rows.filter(role="confirm")) <= 16_281


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unlabelled": "few.csv"}, "names the source itself"),
        ({"unlabelled": "absent.csv"}, "does not exist"),
        ({"unlabelled": "narrow.csv"}, "sex"),
        ({"unlabelled": "new.csv", "fairness": "equalized-odds"}, "needs labels"),
        ({"answer_rate": "0.3,0.1"}, "a low and a higher number"),
        ({"min_ratio": 80}, "--min-ratio is 80"),
        ({"validation_share": 0.9}, "--validation-share is 0.9"),
    ],
)
def test_refusals(folder, monkeypatch, changes, message):
    monkeypatch.chdir(folder)
    loans.write_csv(folder / "narrow.csv", [[row[0], *row[2:]] for row in NEW[:20]])
    with pytest.raises(InputError, match=message):
        inspect(folder, "few.csv", **changes)


def test_a_larger_validation_share_takes_only_training_rows(folder):
    usual, larger = (inspect(folder, "all.csv", validation_share=s)["splits"] for s in (0.1, 0.4))
    assert usual["test"] == larger["test"]
    assert larger["validation"] == pytest.approx(0.4 * 6400, rel=0.05)


def test_new_unlabelled_rows_make_a_new_table(folder, tmp_path):
    def inputs(rows):
        others = loans.write_csv(tmp_path / "new.csv", rows)
        return inputs_of_table(
            Settings(source=str(folder / "few.csv"), unlabelled=str(others), **JOB)
        )

    assert inputs(NEW[:20]) == inputs(NEW[:20])
    assert inputs(NEW[:20]) != inputs(NEW[:21])
