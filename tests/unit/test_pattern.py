"""`--template pattern` and `--max-features`."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from fairjudge import InputError
from fairjudge.core.column_order import order_for_sharing
from fairjudge.core.prompts import Prompt
from fairjudge.judge.search.matrix import poll_of
from fairjudge.table.column_ranking import most_informative
from tests.support import in_memory, loans, models, published
from tests.support.answers import assert_classifier_repeats_the_run
from tests.support.loans import TASK
from tests.support.tiny import make_model, make_tokenizer


@pytest.fixture
def look(tmp_path):
    def look(rows=None, **changes):
        source = loans.write_csv(tmp_path / "loans.csv", rows or loans.table())
        return in_memory.inspect(source, **TASK | changes)

    return look


def test_the_query_continues_the_demonstrations(look):
    rows = loans.table()
    found = look(rows, template="pattern", feature=["income", "sex"])
    legend, wording, first, second, query = found["prompt"].split("\n")
    assert legend == "Each record is given as: income | sex."
    assert wording.startswith("approved is 1 (yes) or 0 (no). The following are examples")
    written = {f"{r[3]} | {r[1]}. approved: {int(r[-1] == 'yes')}" for r in rows[1:]}
    assert {first, second} <= written
    assert {f"{query} 0", f"{query} 1"} & written


def test_an_instruction_comes_before_the_demonstrations(look):
    lines = look(template="pattern", instruction="Judge {each} loan.")["prompt"].split("\n")
    assert lines[1].startswith("Judge {each} loan. The following")
    assert len(lines) == 5


def test_more_labels_and_free_text(look):
    rows = loans.table()
    rows[1][6] = "first line\nsecond | line"
    found = look(rows, template="pattern", label="region", positive=None)
    assert "\nregion is north, south or west. " in found["prompt"]
    assert found["prompt"].endswith(". region:")
    assert "first line second | line" in found["example"]


@pytest.mark.parametrize("name", ["adult", "compas", "law_school", "acs_income"])
def test_each_built_in_data_set_keeps_its_cue(tmp_path, name):
    people = [{"SEX": 1 + n % 2, "PINCP": 20_000 * (1 + n % 5), "AGEP": 20 + n} for n in range(60)]
    files = {
        "compas": published.compas(),
        "law_school": published.law_school(),
        "acs_income": published.census(*people),
    }
    data = None
    if name in files:
        data = tmp_path / "psam_p06.csv"
        data.write_text(files[name])
    found = in_memory.inspect(
        name, data=data, template="pattern", method="random", max_train_rows=300
    )
    _, _, *shown, query = found["prompt"].split("\n")
    cue = query.rpartition(". ")[2]
    assert [line.rpartition(". ")[2].rpartition(" ")[0] for line in shown] == [cue, cue]
    assert found["label_words"] == (["fail", "pass"] if name == "law_school" else ["low", "high"])
    assert "Prediction" not in cue
    assert sorted(found["shown_columns"]) == sorted(found["columns"])


def distinct_beginnings(columns, order):
    rows = list(zip(*(columns[name] for name in order), strict=True))
    return sum(len({row[: end + 1] for row in rows}) for end in range(len(order)))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(0, 99))
def test_the_order_shares_nearly_as_much_as_the_best_one(sizes, seed):
    rng = np.random.default_rng(seed)
    columns = {f"c{n}": [*map(str, rng.integers(size, size=200))] for n, size in enumerate(sizes)}
    order = order_for_sharing(columns)
    assert sorted(order) == list(columns)
    best = min(distinct_beginnings(columns, other) for other in permutations(columns))
    assert distinct_beginnings(columns, order) <= 1.05 * best


def test_a_column_that_is_nearly_always_the_same_comes_early_and_free_text_last():
    rng = np.random.default_rng(0)
    columns = {
        "text": [f"it was {n} times better than {n + 1} others" for n in range(2000)],
        "digit": [*map(str, rng.integers(10, size=2000))],
        "rarely": [str(n) if n < 20 else "0" for n in range(2000)],
        "flag": [*map(str, rng.integers(2, size=2000))],
    }
    order = order_for_sharing(columns)
    assert order[-1] == "text"
    assert distinct_beginnings(columns, order) <= distinct_beginnings(columns, [*columns][::-1])


def test_only_pattern_reorders_and_only_without_feature(look):
    table_order = look()["columns"]
    assert look(template="compact")["shown_columns"] == table_order
    reordered = look(template="pattern")["shown_columns"]
    assert reordered != table_order
    assert set(reordered[-2:]) <= {"age", "income", "rate"}
    assert look(template="pattern", feature=["age", "sex"])["shown_columns"] == ["age", "sex"]


def test_a_prompts_jurors_are_scored_in_sorted_order_and_answered_in_their_own():
    def score(prompts):
        batches.append(list(prompts))
        return np.array([[0, ord(p[0]) * 1000 + ord(p[1])] for p in prompts], float)

    batches, score.batch_size = [], 2
    poll = poll_of(score, [Prompt("A", ""), Prompt("B", "")], ["z", "x", "y"])
    answers = poll(np.array([1, 0, 0, 0]), np.array([0, 0, 1, 2]))
    assert batches == [["Ax", "Ay"], ["Az", "Bz"]]
    assert answers[:, 1].tolist() == [66122, 65122, 65120, 65121]


def test_the_estimate_knows_what_rows_share(tiny_folder):
    wording = {"template": "pattern", "max_features": 4, "method": "random"}
    settings = wording | {"model": tiny_folder, "compare": "none", "flip_rows": 0}
    settings |= {"max_train_rows": 1000, "max_test_rows": 600}
    estimated = in_memory.inspect("adult", **settings)["estimate"]["tokens"]
    computed = in_memory.run("adult", **settings).result["cost"]["tokens_computed"]
    assert estimated == pytest.approx(computed, rel=0.2)


def test_a_chat_model_gets_the_whole_pattern_in_its_reply(look, tmp_path):
    tokenizer = make_tokenizer("digits")
    tokenizer.chat_template = "<|user|>{{ messages[0].content }}<|endoftext|><|assistant|>"
    make_model("llama").save_pretrained(tmp_path / "chat")
    tokenizer.save_pretrained(tmp_path / "chat")
    prompt = look(template="pattern", model=tmp_path / "chat", chat=True)["prompt"]
    message, reply = prompt.split("<|endoftext|><|assistant|>")
    assert message.startswith("<|user|>")
    assert reply == look(template="pattern")["prompt"]


def test_categories_rank_as_their_mutual_information_does():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=3000)
    columns = {
        f"kept {share}": [
            *map(str, np.where(rng.random(3000) < share, labels, rng.integers(5, size=3000)))
        ]
        for share in (0.1, 0.6, 0, 0.4, 0.25)
    }
    expected = sorted(columns, key=lambda name: -mutual_info_score(labels, columns[name]))
    assert most_informative(columns, labels, 5) == expected


def test_numbers_and_free_text_count_and_identifiers_and_recodings_do_not():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)

    def noisy(share):
        return np.where(rng.random(600) < share, labels, rng.integers(2, size=600))

    grade = noisy(0.5)
    columns = {
        "id": [f"A{n}" for n in range(600)],
        "noise": [f"{x:.3f}" for x in rng.random(600)],
        "grade code": [*map(str, grade)],
        "grade": [["low", "high"][code] for code in grade],
        "far from zero": [f"{x:.3f}" for x in (1 + 2 * noisy(0.8)) * rng.normal(size=600)],
        "review": [f"item {n} was {['poor', 'great'][y]}" for n, y in enumerate(noisy(0.7))],
    }
    assert set(most_informative(columns, labels, 3)) == {"grade", "far from zero", "review"}


def test_max_features_is_judged_on_training_rows_only(look):
    header, *rows = loans.table()
    parts = [["train", "test", "test", "validation"][n % 4] for n in range(len(rows))]
    table = [[*header, "part", "leak"]]
    table += [[*r, p, "no" if p == "train" else r[-1]] for r, p in zip(rows, parts, strict=True)]
    found = look(table, split_column="part", max_features=1, method="random")
    assert found["shown_columns"] == ["income"]


def test_max_features_chooses_among_the_columns_allowed(look):
    assert "income" not in look(max_features=2, drop="income")["shown_columns"]
    assert look(max_features=2, feature=["sex", "income"])["shown_columns"] == ["sex", "income"]
    assert look(max_features=99)["prompt"] == look()["prompt"]
    with pytest.raises(InputError, match="--max-features is 0"):
        look(max_features=0)


def test_a_run_reports_its_columns_and_its_classifier_needs_no_others(tmp_path):
    rows = loans.table()
    settings = TASK | loans.SMALL | {"template": "pattern", "max_features": 2, "compare": "none"}
    fitted = in_memory.run(loans.write_csv(tmp_path / "loans.csv", rows), **settings)
    shown = fitted.result["shown_columns"]
    assert len(shown) == 2
    assert "income" in shown
    kept = [rows[0].index(name) for name in reversed(shown)]
    narrow = loans.write_csv(tmp_path / "new.csv", [[row[i] for i in kept] for row in rows])
    assert_classifier_repeats_the_run(fitted, narrow)


def test_the_jury_is_the_same_under_every_template_and_needs_no_new_embeddings(tmp_path):
    source = loans.write_csv(tmp_path / "loans.csv", loans.table())
    juries, embedded = [], []
    for template in ("paper", "pattern"):
        models.embedded.clear()
        fitted = in_memory.run(source, **TASK | loans.SMALL, compare="none", template=template)
        juries.append(fitted.result["jury"])
        embedded.append(set(models.embedded))
    assert juries[0] == juries[1]
    assert embedded[0] == embedded[1] != set()
