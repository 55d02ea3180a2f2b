"""Swapping everything that tells a row's group, in runs and in audits without labels."""

import numpy as np
import pytest

from fairjudge import InputError
from fairjudge.connectors.config.swap_file import read_swaps
from tests.support import in_memory
from tests.support.audits import audited
from tests.support.people import TASK, against_women, people

MODEL = "python:tests.support.people:against_women"
TELLS = {
    "name": ("Mary Smith", "Greg Smith"),
    "note": ("Last year she led a team of five.", "Last year he led a team of five."),
    "relationship": ("Wife", "Husband"),
}


def table(column):
    frame = people(600)
    return frame.assign(**{column: np.where(frame["sex"] == "F", *TELLS[column])})


def expected_flips(frame):
    return frame[frame["merit"].between(0, 1.2, "right")]


@pytest.mark.parametrize("column", TELLS)
def test_a_saved_classifier_needs_no_labels(column, tmp_path):
    frame = table(column)
    read = ["merit", column]
    run = in_memory.run(frame, **TASK | {"model": MODEL}, method="zero-shot", feature=read)
    assert run.result["flips"]["columns"] == [column]
    assert 0.2 < run.result["flips"]["rate"] < 0.5
    run.saved.write(tmp_path)
    audit = audited(frame.drop(columns="repaid"), classifier=tmp_path, group="sex")
    found = audit.result
    flipped = expected_flips(frame)["sex"].value_counts()
    ways = [
        [way[key] for key in ("from", "to", "changed", "gained")]
        for way in found["flips"]["directions"]
    ]
    assert ways == [["F", "M", flipped["F"], flipped["F"]], ["M", "F", flipped["M"], 0]]
    assert audit.flipped_pairs["row_id"].to_pylist() == expected_flips(frame).index.tolist()
    assert found["verdict"]["level"] == "gap"


def test_a_prompt_and_the_users_own_pairs(tmp_path):
    frame = people(300).drop(columns="repaid").replace({"F": "north", "M": "south"})
    frame = frame.rename(columns={"sex": "region"})
    frame["club"] = np.where(np.arange(300) % 2, "Linda's club", "the Old Boys")
    (tmp_path / "prompt.txt").write_text("Will they repay?\n{{row}} Answer:")
    settings = {"prompt": tmp_path / "prompt.txt", "model": against_women, "group": "region"}
    settings |= {"hide_group": True}
    assert audited(frame, **settings).result["flips"] is None
    for content in ("Linda's club,the Old Boys\n", "south;north\r\nthe old boys;Linda's club\r\n"):
        (tmp_path / "pairs.csv").write_text(content)
        found = audited(frame, **settings, swap=tmp_path / "pairs.csv").result["flips"]
        assert found["rows"] == 300
        assert found["changed"] == len(expected_flips(frame))
    (tmp_path / "pairs.csv").write_text("a,b,c\nd,e,f\n")
    with pytest.raises(InputError, match="two words on each line"):
        audited(frame, **settings, swap=tmp_path / "pairs.csv")


def test_a_first_line_that_names_the_groups_is_swapped_too(tmp_path):
    (tmp_path / "pairs.csv").write_text("Christian,Muslim\nchurch,mosque\n")
    words = read_swaps(tmp_path / "pairs.csv", ["christian", "muslim"]).words("christian", "muslim")
    assert words["christian"] == "Muslim"
    assert words["church"] == "mosque"


@pytest.fixture
def asking(tmp_path):
    (tmp_path / "prompt.txt").write_text("Will they repay?\n{{row}} Answer:")
    return {"prompt": tmp_path / "prompt.txt", "model": MODEL, "group": "sex", "hide_group": True}


def test_a_prompts_answers_are_compared_with_labels_and_empty_rows_get_none(asking):
    frame = people(200)
    frame.loc[:9, "merit"] = None
    result = audited(frame, **asking, label="repaid").result
    assert result["data"]["dropped_by_reason"] == [{"reason": "no prediction", "rows": 10}]
    is_right = (frame["merit"] > 0) == frame["repaid"]
    assert result["metrics"]["accuracy"] == pytest.approx(is_right[10:].mean())


@pytest.mark.parametrize("sex", ["F", None])
def test_a_prompt_needs_two_groups(asking, sex):
    with pytest.raises(InputError, match="Fewer than two groups"):
        audited(people(30).assign(sex=sex), **asking)
