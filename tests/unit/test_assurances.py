"""Inputs that could win a verdict that they do not deserve, or that could be misread in silence."""

import re
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairjudge import InputError, ModelError, Settings
from fairjudge.classifier import Classifier
from fairjudge.cli.arguments import build_parser
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.tables.reader import read_table
from fairjudge.judge.search.greedy import search_in_effect
from fairjudge.report.command import command_for
from tests.support import in_memory, loans, scores
from tests.support.scores import TASK


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("assurances")


def run(frame, **changes):
    return in_memory.run(frame, **TASK | changes).result


def look(frame, **changes):
    return in_memory.inspect(frame, **TASK | changes)


@pytest.fixture(scope="module")
def with_gaps(folder):
    """A run on a file whose column `kids` says NA where it is unknown."""
    frame = scores.table().assign(kids=lambda rows: np.where(rows["age"] % 3, rows["age"] % 4, -1))
    frame["kids"] = frame["kids"].astype(str).replace("-1", "NA")
    frame.to_csv(folder / "kids.csv", index=False)
    return in_memory.run(folder / "kids.csv", **TASK)


def test_a_few_people_repeated_confirm_nothing():
    people = scores.table(150)
    repeated = pd.concat([people] * 40).assign(line=range(6000))
    found = run(repeated, max_gap=0.2)
    assert found["confirmation"]["verdict"] == "too few rows to tell"
    assert "which repeat about" in found["confirmation"]["reason"]
    assert any("near copies of 150 cases" in warning for warning in found["warnings"])


def test_repeated_unlabelled_rows_count_once(folder):
    pd.concat([scores.table(50, seed=1)] * 60).to_csv(folder / "again.csv", index=False)
    found = look(scores.table(), unlabelled=folder / "again.csv", max_gap=0.1)
    assert any("The rows repeat" in warning for warning in found["warnings"])


def test_caps_keep_a_rare_group():
    frame = scores.table(9000, groups=("F", "M", "X"), shares=(0.4995, 0.4995, 0.001))
    caps = {f"max_{split}_rows": 300 for split in ("train", "validation", "test")}
    found = run(frame, max_gap=0.25, **caps)
    assert "X" in [cell["group"] for cell in found["data"]["cells"]]
    assert found["confirmation"]["verdict"] != "met"
    assert "no clear gap" not in found["verdict"]["headline"]


def test_a_near_leak_stops_the_run_and_an_amount_paid_is_no_identifier():
    frame = scores.table().assign(**{"amount paid": np.arange(600) * 7919})
    frame["boat"] = np.where((frame["ok"] == "yes") != (np.arange(600) % 33 == 0), "B1", "")
    with pytest.raises(InputError, match="boat all but decides ok"):
        look(frame)
    assert "amount paid" in look(frame, drop="boat")["shown_columns"]


def test_answer_words_mean_what_they_say():
    digits = scores.table().replace({"ok": {"yes": "1", "no": "0"}})
    assert "must be 0 or 1." in look(digits, positive="0")["prompt"]
    for frame in (digits, scores.table()):
        with pytest.raises(InputError, match="in this order"):
            look(frame, label_words="yes,no")


def test_two_spellings_of_one_letter_are_one_group():
    frame = scores.table(groups=("Zo\u00eb", "Zoe\u0308", "M"))
    assert len({cell["group"] for cell in look(frame)["cells"]}) == 2
    frame = scores.table(groups=("Male", "Male.", "F"))
    assert len({cell["group"] for cell in look(frame)["cells"]}) == 2


def test_a_second_header_is_named_and_a_remark_is_no_label():
    frame = scores.table()[["ok", "x", "sex"]].astype(str)
    questions = pd.DataFrame([["Satisfied?", "Score?", "Your sex?"]], columns=frame.columns)
    with pytest.raises(InputError, match="second header"):
        look(pd.concat([questions, frame]))
    found = look(pd.concat([frame, pd.DataFrame({"ok": ["Confidential"]})]))
    assert found["labels"] == ["no", "yes"]
    assert found["dropped"] == 1


def probabilities(prompts, labels):
    return [[0.3, 0.7]] * len(prompts)


def leaving(prompts, labels):
    sys.exit(0)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [("probabilities", InputError, "logarithms"), ("leaving", ModelError, "SystemExit")],
)
def test_a_function_that_misbehaves(name, error, message):
    with pytest.raises(error, match=message):
        make_model(Settings(source="adult", model=f"python:{__name__}:{name}"))(["a"], "01")


def test_the_repeating_command_keeps_commas(with_gaps):
    changes = {"decode": {"kids": {"0": "none, so far"}}, "missing": ["n,a"], "instruction": "-x"}
    command = command_for(with_gaps.result | {"settings": with_gaps.result["settings"] | changes})
    flags = vars(build_parser().parse_args(shlex.split(command)[1:]))
    again = Settings(source="adult", **{name: flags[name] for name in changes})
    assert again.model_dump(mode="json", include=set(changes)) == changes


def test_many_labels_and_groups_are_searched_exhaustively():
    assert search_in_effect("exact", False, (4, 3)) == "exact"
    frame = scores.table(2000).assign(ok=[f"L{n % 15}" for n in range(2000)])
    found = run(
        frame, method="judge", k=1, candidates=6, jury_size=5, embedder=loans.SMALL["embedder"]
    )
    assert found["cost"]["search_prompts"] == 6 * 5 * 2 * 15


def test_a_file_and_its_frame_predict_alike(with_gaps):
    classifier, source = Classifier(with_gaps.saved), with_gaps.result["settings"]["source"]
    assert classifier.predict(pd.read_csv(source)).equals(classifier.predict(source))


def test_an_empty_row_gets_no_answer_and_odd_values_are_flagged(with_gaps, capsys):
    usual = {"x": 1.5, "age": 30, "sex": "f", "kids": 1}
    rows = [usual, dict.fromkeys(usual), usual | {"age": "old"}, usual | {"sex": "X"}]
    found = Classifier(with_gaps.saved).predict(rows)
    assert found["answer"].isna().tolist() == [False, True, True, False]
    notes = [
        "^$",
        "every column .* is empty",
        "age is text",
        "sex is a group that the run never saw",
    ]
    assert all(map(re.search, notes, found["answer_note"].fillna("")))
    assert "never saw" in capsys.readouterr().err


def test_an_empty_cell_is_flagged_only_where_the_run_had_none(with_gaps, capsys):
    usual = {"x": 1.5, "age": 30, "sex": "f", "kids": 1}
    rows = [usual | {"kids": None}, usual | {"age": None}, usual | {"age": "n/a"}]
    found = Classifier(with_gaps.saved).predict([*rows, dict.fromkeys(usual)])
    note = "age is empty, which it never was in the run"
    assert found["answer_note"].fillna("").tolist()[:3] == ["", note, note]
    assert "never was" not in found["answer_note"][3]
    assert found["answer"].isna().tolist() == [False, True, True, True]
    assert note in capsys.readouterr().err


def test_predict_repeats_a_verdict_against_the_prompt(capsys):
    fitted = in_memory.run(
        scores.table(), **TASK | {"model": "python:tests.support.models:always_zero"}
    )
    Classifier(fitted.saved).predict(scores.table(3))
    assert "verdict was not to use it" in capsys.readouterr().err


cells = st.sampled_from(
    ["", "", "1,3", "83,934", "1.125", ",94", "2.5", "NA", "Note", 'a "b"', "a\nb"]
)


@settings(max_examples=10)
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_no_row_is_lost_and_no_column_rewrites_another(with_gaps, folder, extra, separator):
    def save(name, rows):
        (folder / name).write_text(loans.delimited(rows, separator), newline="")
        return folder / name

    usual = [[str(n), "1", "1", "FM"[n % 2], ["no", "yes"][n // 2 % 2]] for n in range(40)]
    odd = [[first or "7", *others, "", ""] for first, *others in extra]
    rows = [["x", "age", "kids", "sex", "ok"], *usual, *odd]
    path = save("odd.csv", rows)
    found = look(path, decimal="point")
    assert found["rows"] + found["dropped"] == len(rows) - 1
    assert len(Classifier(with_gaps.saved, decimal="point").predict(path)) == len(rows) - 1

    def column(rows):
        try:
            return read_table(save("part.csv", rows), ["x"]).columns["x"].to_pylist()
        except InputError as error:
            assert "--decimal" in str(error)  # noqa: PT017
            return None

    among_others, alone = column(rows), column([[row[0], "z", "y"] for row in rows])
    assert None in (among_others, alone) or among_others == alone


def test_a_redacted_report_holds_no_real_row(with_gaps):
    whole, redacted = in_memory.report(with_gaps), in_memory.report(with_gaps, redact=True)
    first, second = with_gaps.result["demonstrations"]
    for row in (first["text"], second["text"]):
        assert row in whole
        assert row not in redacted
    assert with_gaps.result["data"]["digest"] in redacted
