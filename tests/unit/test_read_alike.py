"""Values and words that state the group are read alike, and others are not."""

import hashlib
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjudge import load
from fairjudge.connectors.config.swap_file import SwapTable, words_of_sex
from fairjudge.report.terminal import describe_inspection
from fairjudge.table.alike import known_names
from fairjudge.table.column import Column, learn_from_rows
from fairjudge.table.counterparts import learn_alike, list_alike
from fairjudge.table.sensitive import looks_sensitive
from tests.support import in_memory
from tests.support.people import people

TASK = {"label": "repaid", "group": "sex", "compare": "none"}
PROSE = Column(name="note", kind="text", is_prose=True)


def merged(counts, protected="sex"):
    """`counts` has, for each group, how many of its rows have each value."""
    rows = [
        {"value": value, "group": group}
        for group, values in counts.items()
        for value, count in values.items()
        for _ in range(count)
    ]
    cells = [row["value"] for row in rows]
    column = learn_from_rows(rows, ["value"])["value"]
    alike = learn_alike(column, cells, {protected: [row["group"] for row in rows]}, SwapTable())
    return sorted(entry["values"] for entry in list_alike("value", alike, cells)) if alike else []


@pytest.mark.parametrize(
    ("women", "men", "expected"),
    [
        ({"Wife": 1, "Single": 5}, {"Husband": 1, "Single": 5}, [["Husband", "Wife"]]),
        ({"Mrs": 9, "Miss": 9, "Dr": 9}, {"Mr.": 9, "Dr": 9}, [["Miss", "Mr.", "Mrs"]]),
        ({"żona": 12, "mąż": 1, "sam": 12}, {"mąż": 14, "sam": 12}, [["mąż", "żona"]]),
        ({"2": 140, "1": 9, "3": 851}, {"1": 600, "2": 3, "3": 397}, [["1", "2"]]),
        (
            {"Kellnerin": 20, "Lehrerin": 20, "Kind": 400},
            {"Kellner": 20, "Lehrer": 20, "Kind": 400},
            [["Kellner", "Kellnerin"], ["Lehrer", "Lehrerin"]],
        ),
        (
            {"Waitress": 400, "Nurse": 300, "Clerk": 300},
            {"Waiter": 400, "Armed-Forces": 20, "Clerk": 580},
            [["Waiter", "Waitress"]],
        ),
        ({"Nurse": 460, "Miner": 40, "Clerk": 500}, {"Nurse": 40, "Miner": 460, "Clerk": 500}, []),
        ({"Midwife": 90, "Clerk": 910}, {"Roofer": 90, "Clerk": 910}, []),
        ({"36": 30, "37": 30, "41": 40}, {"41": 40, "44": 30, "45": 30}, []),
        ({"Austin": 50, "Charlotte": 50}, {"Austin": 50, "Charlotte": 50}, []),
        ({"a": 2, "c": 3}, {"b": 2, "c": 3}, []),
    ],
    ids=[
        "listed words in a few rows",
        "titles",
        "another language, with a miscoded row",
        "codes",
        "endings",
        "jobs beside a pair",
        "jobs that go with the group",
        "rare jobs",
        "shoe sizes",
        "towns",
        "luck",
    ],
)
def test_which_categories_are_merged(women, men, expected):
    assert merged({"F": women, "M": men}) == expected


def test_each_of_three_groups_may_have_its_own_value():
    places = {"a": "church", "b": "mosque", "c": "temple"}
    counts = {group: {place: 30, "park": 40} for group, place in places.items()}
    assert merged(counts, "faith") == [["church", "mosque", "temple"]]


def test_what_only_small_groups_have_stays_apart():
    counts = {"a": {"Ohio": 800}, "b": {"India": 60, "Ohio": 40}, "c": {"Tonga": 60, "Ohio": 40}}
    assert merged(counts, "race") == []


def test_words_of_sex_stay_apart_for_other_groups():
    assert merged({group: {"Husband": 20, "Wife": 20} for group in "ab"}, "race") == []


def reading_of_prose(swaps=()):
    return learn_alike(PROSE, ["", ""], {"sex": ["F", "M"]}, SwapTable(swaps))


TWINS = [
    *(("she", "he"), ("She's", "He's"), ("HER", "HIM"), ("her", "his"), ("hers", "his")),
    *(("Miss Li", "Mr. Li"), ("Mrs. Li", "Mr Li"), ("Mary-Ann", "John-Paul"), ("Wife", "Husband")),
    *(("(herself)", "(himself)"), ("women's", "men's"), ("é", "é"), ("other", "other")),
]


@given(st.lists(st.sampled_from(TWINS), max_size=8))
def test_a_text_and_its_twin_are_read_the_same(pairs):
    texts = [" ".join(pair[side] for pair in pairs) for side in (0, 1)]
    first, second = reading_of_prose().read(texts)
    assert first == second


def test_all_else_in_a_text_stays():
    text = "The other  sheep miss an MS,\nan MR scan and the bill."
    assert reading_of_prose().read([text]) == [text]


def test_a_users_pairs_join_the_built_in_words():
    alike = reading_of_prose((("Aaliyah", "Greg"), ("netball", "rugby union")))
    texts = ["Aaliyah plays netball", "Greg plays Rugby Union", "Mary plays rugby union"]
    assert set(alike.read(texts)) == {"Robin plays netball"}
    listed = [entry["values"] for entry in list_alike("note", alike, texts)]
    assert sorted(listed) == [["first names"], ["netball", "rugby union"]]


def test_no_neutral_word_is_read_as_yet_another():
    neutral = [f"it is {line[-1]}" for line in words_of_sex()]
    assert reading_of_prose().read(neutral) == neutral


def test_the_first_names_are_those_that_stored_classifiers_rely_on():
    """A classifier stores its words, but not these. With other names, it would answer otherwise."""
    digest = hashlib.sha256(" ".join(sorted(known_names())).encode()).hexdigest()
    assert digest[:12] == "9158393078c8"


def households(count=300):
    frame = people(count, tilt=1.0)
    spouse = np.where(frame["sex"] == "F", "Wife", "Husband")
    return frame.assign(home=np.where(np.arange(count) % 3, spouse, "Single"))


@pytest.mark.parametrize(
    "settings", [{"defaults": "fit", "model": None, "max_gap": 0.05}, {"method": "fair-logistic"}]
)
def test_a_saved_classifier_gives_husbands_and_wives_one_score(settings, tmp_path):
    frame = households()
    run = in_memory.run(frame, **TASK, **settings)
    run.saved.write(tmp_path)
    classifier = load(tmp_path, anyway=True)
    homes = ["Husband", "Wife", "wife", "Single"]
    scores = classifier.predict(pd.DataFrame({"merit": 0.1, "home": homes}))["score"]
    assert scores[:3].nunique() == 1
    assert scores[0] != scores[3]
    assert run.result["read_alike"] == [
        {"column": "home", "values": ["Husband", "Wife"], "read_as": "Husband or Wife"}
    ]
    assert run.result["flips"]["columns"] == ["home"]
    assert run.result["flips"]["changed"] == 0
    assert "home" not in [proxy["column"] for proxy in run.result["proxies"]]
    assert set(run.table.cells["home"]) == set(frame["home"])


def test_the_papers_methods_read_rows_as_written():
    model = "python:tests.support.people:against_women"
    run = in_memory.run(households(), **TASK, model=model, method="zero-shot", hide_group=True)
    assert run.result["read_alike"] == []
    assert run.result["flips"]["changed"] > 0
    assert "home" in [proxy["column"] for proxy in run.result["proxies"]]


def test_inspect_says_what_is_read_alike():
    lines = describe_inspection(in_memory.inspect(households(), **TASK, defaults="fit", model=None))
    assert "Read alike, because they state the group: Husband/Wife in home." in lines


def test_neither_the_model_nor_the_embedder_sees_a_word_of_sex():
    seen = []

    def model(prompts, labels):
        seen.extend(prompts)
        merits = [int(re.findall(r"worth (\d+)", prompt)[-1]) / 1000 - 5 for prompt in prompts]
        return np.outer(merits, [0, 1])

    def embedder(texts):
        seen.extend(texts)
        return np.array([[len(text), text.count("e")] for text in texts], float)

    frame = people(120)
    notes = {
        "F": "Mrs. Mary Li said that she and her team had a year that was worth {:.0f} in all.",
        "M": "Mr. John Li said that he and his team had a year that was worth {:.0f} in all.",
    }
    # Each number is a word of its own, so only the model can tell the merit.
    frame["note"] = [notes[row.sex].format(1000 * row.merit + 5000) for row in frame.itertuples()]
    run = in_memory.fit(frame.drop(columns="merit"), **TASK, model=model, embedder=embedder)
    assert run.saved.predictor.asks_model
    assert any("Mx Robin Li said that they and their team" in text for text in seen)
    assert not [text for text in seen if re.search(r"\b(Mrs?|Mary|John|s?he|her|his)\b", text)]
    assert run.result["flips"]["rows"] == 100
    assert run.result["flips"]["changed"] == 0
    assert "Mary" not in str(run.result["read_alike"])


@pytest.mark.parametrize(("name", "expected"), [("RAC1P", True), ("POBP", True), ("city", False)])
def test_the_censuss_names_are_sensitive(name, expected):
    assert looks_sensitive(name) == expected
