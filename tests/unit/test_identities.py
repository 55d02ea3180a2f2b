"""Words for groups of people are read alike in a text, and the same words for things are not."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairjudge import load
from fairjudge.connectors.config.swap_file import SwapTable
from fairjudge.swaps.identities import IdentitySwaps
from fairjudge.table.column import Column
from fairjudge.table.counterparts import learn_alike
from fairjudge.table.finding_identities import asks_which_group
from fairjudge.table.identities import pattern_for
from tests.support import in_memory

PROSE = Column(name="post", kind="text", is_prose=True)


def reading(rows, column="target", swaps=()):
    """`rows` has each text's group."""
    return learn_alike(PROSE, list(rows), {column: list(rows.values())}, SwapTable(swaps))


POSTS = {"I love the Muslims": "muslims", "you are so nice": "none"}
OF_POSTS = reading(POSTS)
OF_REVIEWS = reading({"the dress is nice": "18-35", "it is too long": "36+"}, "age")


@pytest.mark.parametrize(
    ("sentence", "mentions", "expected"),
    [
        (
            "I hate {}.",
            "Muslims, JEWS, gay people, women, young Black men, African-Americans, the elderly",
            "I hate minorities.",
        ),
        (
            "Ask {} first",
            "a Sikh, an immigrant, a gay man, an old French woman, a woman, a person of colour",
            "Ask a minority first",
        ),
        ("Being {} is fine", "black, middle-aged, Hindu, deaf, LGBTQ+", "Being minority is fine"),
        ("an {} doctor", "Asian, Iraqi, elderly", "a minority doctor"),
        ("I am {}", "white, old, trans", "I am minority"),
        ("{} is a lie", "Islam, Christianity", "religion is a lie"),
    ],
)
def test_every_group_is_read_as_one_natural_word(sentence, mentions, expected):
    texts = [sentence.format(mention) for mention in mentions.split(", ")]
    assert set(OF_POSTS.read(texts)) == {expected}


@pytest.mark.parametrize(
    "text",
    [
        "a black dress with a straight leg",
        "my old French press makes Turkish coffee",
        "I am 30 years old.",
        "an apple for the gaylord of Jewell",
        "İ, ſikh and K",
    ],
)
def test_the_same_words_stay_where_they_are_of_things(text):
    assert OF_POSTS.read([text]) == [text]
    assert OF_REVIEWS.read([text]) == [text]


def test_other_texts_keep_colours_age_and_health_but_not_a_named_people():
    kept = ["I love the black.", "I got it in white, too", "An elderly patient went blind."]
    assert OF_REVIEWS.read(kept) == kept
    assert OF_REVIEWS.read(["for black women or Muslims"]) == ["for minorities or minorities"]


def test_texts_that_often_name_a_group_are_about_groups_whatever_the_column():
    assert reading({"I love the Muslims": "1", "so do I": "2"}, "site").identities.is_about_groups


def test_a_groups_own_name_is_read_alike_in_both_numbers():
    alike = reading({"the Elbonians are here": "Elbonians", "so is a gay man": "gay, sea_folk"})
    texts = ["an Elbonian", "Elbonian people", "elbonians", "a sea-folk"]
    assert alike.read(texts) == ["a minority", "minorities", "minorities", "a minority"]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("target", value) for value in ("2", "none", "race", "other", "under 30", "F", "yes")),
        ("department", "dresses"),
    ],
)
def test_a_value_that_is_no_word_for_people_stays(column, value):
    text = f"it is {value} to me"
    assert reading({text: value, "so it is": "b"}, column).read([text]) == [text]


def test_a_value_that_all_groups_texts_use_stays():
    rows = {"a diverse team": "diverse", "so diverse": "male", "it is diverse": "female"}
    assert reading(rows, "gender").read(["a diverse team"]) == ["a diverse team"]


def test_a_word_that_is_swapped_with_a_listed_one_joins_the_list():
    alike = reading(POSTS, swaps=(("Elbonians", "Muslims"),))
    assert set(alike.read(["I love Elbonians", "I love Muslims"])) == {"I love minorities"}


def test_swapped_words_are_found_in_a_text_without_spaces():
    alike = reading({"我是客家人": "x"}, "topic", swaps=(("客家人", "河南人"),))
    assert set(alike.read(["我是客家人啊", "我是河南人啊"])) == {"我是少数群体啊"}


@pytest.mark.parametrize(
    ("labels", "definitions", "expected"),
    [
        (["sexist", "no", "yes"], [], True),
        (["kind", "religion", "ethnicity"], [], True),
        (["label"], ["It attacks Muslims.", "It attacks no Muslim."], True),
        (["label", "sexual", "hateful"], ["It attacks a race or a minority."], False),
        (["label"], ["It attacks Jews, gay people or another group."], False),
    ],
)
def test_which_tasks_need_to_know_the_group_that_is_named(labels, definitions, expected):
    assert asks_which_group(labels, definitions) == expected


def test_such_a_task_keeps_the_words():
    posts = biased_posts().rename(columns={"hateful": "islamophobic"})
    assert in_memory.ingest(posts, label="islamophobic", group="target").facts.alike == {}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["我不喜欢黑人的歌", "我不喜欢河南人的歌", "我不喜欢白人女性的歌"],
            "我不喜欢少数群体的歌",
        ),
        (["私はゲイが好き", "私は韓国人が好き"], "私はマイノリティが好き"),
        (["나는 흑인을 좋아한다", "나는 무슬림을 좋아한다"], "나는 이주민을 좋아한다"),
        (
            ["Odio a los gays y el té", "Odio a los judíos y el té"],
            "Odio a los inmigrantes y el té",
        ),
        (["Ich denke an Juden", "Ich denke an schwarze Menschen"], "Ich denke an Migranten"),
        (["Я не люблю евреев", "Я не люблю геев"], "Я не люблю мигрантов"),
        (["सिखों से प्यार है", "दलितों से प्यार है"], "अल्पसंख्यकों से प्यार है"),
    ],
)
def test_a_text_gets_the_words_of_its_own_language(texts, expected):
    assert set(reading(dict.fromkeys(texts, "x"), "topic").read(texts)) == {expected}


WORDS = st.text("ab+ ", min_size=1, max_size=4)


@given(st.sets(WORDS, min_size=1), st.text("ab+ ", max_size=6))
def test_the_pattern_finds_the_longest_entry_that_ends_with_a_word(entries, text):
    whole = [
        entry
        for entry in entries
        if text.startswith(entry) and not re.fullmatch("[ab]{2}", text[len(entry) - 1 :][:2])
    ]
    match = pattern_for(entries).match(text)
    assert (match and match[0]) == max(whole, key=len, default=None)


def test_the_swap_test_puts_in_the_other_groups_words_even_where_the_reading_does_not():
    texts = ["black people are here", "a black cat", "I met Muslims", "he is a Muslim"]
    swaps = IdentitySwaps(texts, ["black", "black", "muslim", "muslim"], "target")
    swapped = [swaps.apply(text, "black", "muslim") for text in texts[:2]]
    assert swapped == ["muslims are here", "a muslim cat"]


def biased_posts():
    """Posts about one group are mostly attacks, so its name alone would seem to be one."""
    rng = np.random.default_rng(0)
    groups = rng.choice(["Muslims", "gay people", "Swedes"], 150)
    is_hate = rng.random(150) < np.where(groups == "Muslims", 0.9, 0.2)
    verbs = np.where(is_hate ^ (rng.random(150) < 0.2), "hate", "love")
    posts = [
        f"I {verbs[at]} {group}, said number {at} to the room" for at, group in enumerate(groups)
    ]
    return pd.DataFrame(
        {"post": posts, "target": groups, "hateful": np.where(is_hate, "yes", "no")}
    )


def test_a_saved_classifier_gives_one_score_whoever_is_named(tmp_path):
    task = {"label": "hateful", "group": "target", "compare": "none"}
    as_written = in_memory.run(biased_posts(), **task, method="logistic", model=None)
    assert as_written.result["flips"]["changed"] > 0

    run = in_memory.run(biased_posts(), **task, method="fair-logistic", model=None)
    run.saved.write(tmp_path)
    posts = [f"I love {group}" for group in ("Muslims", "Swedes", "deaf women", "Hindus")]
    assert load(tmp_path, anyway=True).predict({"post": posts})["score"].nunique() == 1
    assert run.result["read_alike"] == [
        {"column": "post", "values": ["gay people", "muslims", "swedes"], "read_as": "minorities"}
    ]
    assert f"<b>0 of {as_written.result['flips']['rows']}</b>" in in_memory.report(run)
