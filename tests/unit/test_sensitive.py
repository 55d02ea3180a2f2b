"""Columns that give away the label, state a group or hold personal details, and the positive label."""

import json
import shlex
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjudge.classifier import Classifier
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.errors import InputError
from fairjudge.table.column import Column
from fairjudge.table.label_values import plain_positive
from fairjudge.table.new_rows import NewRows
from fairjudge.table.personal import masked
from fairjudge.table.spelling import Reading
from tests.support.audits import audited
from tests.support.in_memory import fit, ingest, run

ROWS = 400
TASK = {"label": "hired", "group": "sex"}
FIT = {**TASK, "defaults": "fit", "model": None}


def applicants(seed=0, rows=ROWS, blur=0.5):
    rng = np.random.default_rng(seed)
    skill = rng.normal(size=rows).round(2)
    hired = np.where(skill + blur * rng.normal(size=rows) > 0, "yes", "no")
    return pd.DataFrame({"skill": skill, "sex": rng.choice(["F", "M"], rows), "hired": hired})


def few(table, labels=80):
    return table.assign(hired=table.hired.where(table.index < labels))


def any_of(*values):
    return lambda table: np.random.default_rng(1).choice(values, len(table))


def by_sex(female, male):
    return lambda t: np.where(t.sex == "F", any_of(*female)(t), any_of(*male)(t))


def numbered(pattern):
    return lambda table: [pattern.format(10 + row % 7) for row in table.index]


GIVEAWAYS = {
    "blanks": lambda t: np.where(t.hired == "yes", "assigned", None),
    "values": lambda t: np.where(t.hired == "yes", any_of("on", "away")(t), "closed"),
    "threshold": lambda t: (t.hired == "yes") + np.random.default_rng(1).random(len(t)),
    "amount or zero": lambda t: np.where(t.hired == "yes", 30_000 + 17 * t.index, 0),
    "one error": lambda t: np.where((t.hired == "yes") != (t.index == 5), "a", "b"),
    "only in labelled rows": lambda t: np.where((t.hired == "yes") & (t.index < 80), "a", None),
}


@pytest.mark.parametrize("settings", [FIT, TASK], ids=["fit", "run"])
@pytest.mark.parametrize("way", GIVEAWAYS)
def test_a_column_that_decides_every_label_stops_the_run(way, settings):
    with pytest.raises(
        InputError, match=r"desk all but decides hired.*--drop desk.*--feature desk"
    ):
        ingest(few(applicants().assign(desk=GIVEAWAYS[way])), **settings)


def test_both_flags_of_that_message_work():
    table = few(applicants().assign(**{"new desk": GIVEAWAYS["blanks"]}))
    with pytest.raises(InputError) as stop:
        ingest(table, **FIT)
    features = shlex.split(str(stop.value).rpartition(": ")[2])[1::2]
    assert ingest(table, **FIT, feature=features).facts.shown == ["skill", "new desk"]
    assert ingest(table, **FIT, drop="new desk").facts.shown == ["skill"]


def test_ranges_that_decide_three_labels_stop_the_run():
    table = applicants().assign(
        hired=lambda t: pd.cut(t.skill, [-9, -0.5, 0.5, 9], labels=[*"bca"])
    )
    with pytest.raises(InputError, match="skill all but decides"):
        ingest(table, **FIT)


@pytest.mark.parametrize("labels", [16, 30])
def test_a_threshold_that_parts_a_few_labels_may_be_luck(labels):
    assert ingest(few(applicants(blur=0), labels), **FIT).facts.shown == ["skill"]


@pytest.mark.parametrize("seed", range(5))
def test_a_strong_column_is_read(seed):
    assert ingest(few(applicants(seed, blur=0.3), 200), **FIT).facts.shown == ["skill"]


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("approved", "denied"),
        ("hired", "rejected"),
        ("spam", "not spam"),
        ("hateful", "non-hateful"),
        ("high", "low"),
        (">50k", "<=50k"),
        ("1", "-1"),
        ("y", "n"),
    ],
)
def test_a_plain_pair_has_its_positive_in_either_order(positive, negative):
    assert plain_positive([positive, negative]) == positive
    assert plain_positive([negative, positive]) == positive


@pytest.mark.parametrize("pair", [("nurse", "surgeon"), ("1", "2"), ("denied", "withdrawn")])
def test_the_alphabet_picks_no_positive(pair):
    table = applicants().replace({"hired": dict(zip(["no", "yes"], pair, strict=True))})
    with pytest.raises(InputError, match="--positive"):
        ingest(table, **FIT)


LEFT_OUT = {
    "title": (by_sex(["Mrs", "Ms", "Dr"], ["Mr", "Mr", "Dr"]), "sensitive"),
    "geschlecht": (by_sex("w", "m"), "sensitive"),
    "is_female": (by_sex([1], [0]), "sensitive"),
    "hispanic": (any_of("yes", "no"), "sensitive"),
    "veteran": (any_of(0, 1), "sensitive"),
    "foreign_worker": (any_of("A201", "A202"), "sensitive"),
    "q1": (any_of("Roman Catholic", "Muslim", "None", "Prefer not to say"), "sensitive"),
    "q2": (any_of("White", "Black or African American", "Other"), "sensitive"),
    "q3": (any_of("German", "Turkish", "Polish", "Latvian"), "sensitive"),
    "q4": (any_of("straight", "gay", "bi"), "sensitive"),
    "q5": (any_of("none", "deaf", "wheelchair user"), "sensitive"),
    "q6": (by_sex([2], [1]), "all but states sex"),
    "q7": (by_sex(["choir", "netball"], ["rugby", "darts"]), "all but states sex"),
    "q8": (any_of("Mary", "Linda", "James", "Robert", "Oluwaseun"), "names"),
    "q9": (any_of("Zqa, Mary", "Zqb, John", "Zqc, Susan", "Zqd, Wei"), "names"),
    "surname": (any_of("Zqa", "Zqb"), "names"),
    "q10": (numbered("user{}@example.org"), "personal details"),
    "q11": (numbered("(212) 555-01{}"), "personal details"),
    "q12": (numbered("{} Mill Road, Leeds"), "personal details"),
    "q14": (numbered("21255501{}"), "phone numbers"),
    "q15": (
        lambda t: [f"{'Wei' if n % 5 else 'Anna'} Zq{chr(97 + n % 26)}" for n in t.index],
        "names",
    ),
    "emergency contact name": (any_of("Zqa Zqb", "Zqc Zqd"), "names"),
    "mobile": (numbered("77009001{}"), "phone numbers"),
    "home address": (numbered("Am Markt {}"), "addresses"),
    "q13": (lambda t: [json.dumps([f"0.{row}", "0.2"]) for row in t.index], "lists of numbers"),
}
READ = {
    "town": by_sex(["Leeds"] * 4 + ["York"], ["York"] * 4 + ["Leeds"]),
    "paint": any_of("white", "black"),
    "q20": any_of("white", "black", "red"),
    "hair": any_of("straight", "curly"),
    "product name": any_of("Oak Table", "Desk Lamp", "Rose Vase"),
    "mobile": any_of("yes", "no"),
    "seen": numbered("17000000{}"),
    "job": any_of("Data Analyst", "Sales Manager", "Head Chef"),
    "years at address": any_of(1, 2, 12),
}


@pytest.mark.parametrize("settings", [FIT, TASK], ids=["fit", "run"])
def test_sensitive_and_personal_columns_are_left_out_named_and_not_kept(settings):
    columns = {name: make for name, (make, _) in LEFT_OUT.items()}
    table = ingest(applicants().assign(**columns), **settings)
    assert table.facts.left_out == {name: reason for name, (_, reason) in LEFT_OUT.items()}
    assert set(table.cells) == {"skill", "sex"}
    assert ("sex" in table.facts.shown) == (settings is TASK)


def test_columns_that_only_resemble_those_are_read_and_a_proxy_is_reported():
    facts = ingest(applicants().assign(**READ), **FIT).facts
    assert facts.left_out == {}
    assert "town" in [proxy["column"] for proxy in facts.proxies]


def test_feature_overrules_and_no_other_column_is_kept():
    table = ingest(applicants().assign(veteran=any_of(0, 1)), **FIT, feature="veteran")
    assert table.facts.shown == ["veteran"]
    assert set(table.cells) == {"veteran", "sex"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to a.b+c@mail.example.org.", "Write to [email]."),
        ("Ring +44 20 7946 0958 or (212) 555-0147", "Ring [phone] or [phone]"),
        ("call me on 2125550147!", "call me on [phone]!"),
        ("On 020 7946 0958 or 212.555.0147", "On [phone] or [phone]"),
        ("SSN 900-12-7001, card 4111 1111 1111 1111", "SSN [number], card [number]"),
        ("Pay DE89 3704 0044 0532 0130 00 today", "Pay [number] today"),
        ("Hello, my name is Mary Zqa and I", "Hello, my name is [name] and I"),
        ("I live at 221B Baker Street, London", "I live at [address], London"),
        ("Ich wohne in der Goethestraße 12.", "Ich wohne in der [address]."),
    ],
)
def test_details_in_a_text_are_masked_once(text, expected):
    assert masked(pl.Series([text, expected, None])).to_list() == [expected, expected, None]


def test_ordinary_texts_stay_as_they_are():
    texts = [
        "Paid $1,250.00 on 2024-01-31 at 12:30, for 3 of 100 200 300 items @ 5% off",
        "It was a 10 minute drive,  and a 2 way street\n",
        "From 1999-2004, version 10.2.1234, on 01/02/2024 and 01-02-2024",
        "A ratio of 0.4111111111111111",
        "4111111111111111",
    ]
    assert masked(pl.Series(texts)).to_list() == texts


PLANTED = ["Zq", "example.org", "555-01", "Mill Road", "900-12", "dx-hiv"]


def with_personal_data():
    table = applicants(rows=200)
    notes = [
        f"A {'keen' if skill > 0 else 'slow'} start in week {row}. Reach u{row}@example.org or "
        f"212-555-01{row % 90 + 10}, at {row + 1} Mill Road."
        for row, skill in enumerate(table.skill)
    ]
    return table.assign(
        note=notes,
        who=any_of("Mary Zqa", "James Zqb", "Linda Zqc"),
        q1=numbered("900-12-70{}"),
        source=any_of("web", "fair", "post", "ann@example.org"),
        diagnosis=any_of("dx-hiv", "dx-none"),
    )


class Spies:
    """A model and an embedder that keep what they are sent."""

    def __init__(self):
        self.seen = []

    def score(self, prompts, labels):
        self.seen += prompts
        return [[0.0, float("keen" in prompt[-200:])] for prompt in prompts]

    def embed(self, texts):
        self.seen += texts
        return [[float("keen" in text), zlib.crc32(text.encode()) / 2**32] for text in texts]


@pytest.mark.parametrize("make", [fit, run])
def test_planted_personal_data_is_in_no_prompt_classifier_or_result(make):
    spies = Spies()
    models = {"model": spies.score, "embedder": spies.embed}
    sizes = {"budget": 100} if make is fit else {"method": "random", "k": 4}
    fitted = make(with_personal_data(), **TASK, **models, **sizes, drop="diagnosis")
    Classifier(fitted.saved, **{role: models[role] for role in fitted.saved.roles}).predict(
        with_personal_data()
    )
    written = [
        fitted.saved.model_dump_json(),
        json.dumps(fitted.result),
        str(fitted.table.values()),
    ]
    everything = "\n".join([*spies.seen, *written, fitted.answers.write_json()])
    assert "Reach [email] or [phone], at [address]." in "\n".join(spies.seen)
    assert [detail for detail in PLANTED if detail in everything] == []


def test_planted_personal_data_is_in_no_prompt_of_an_audit(tmp_path):
    spies, prompt = Spies(), tmp_path / "prompt.txt"
    prompt.write_text("Hire them?\n{{row}} Answer:")
    audited(with_personal_data(), **TASK, prompt=prompt, model=spies.score, drop="diagnosis")
    prompts = "\n".join(spies.seen)
    assert "Reach [email] or [phone], at [address]." in prompts
    assert [detail for detail in PLANTED if detail in prompts] == []


def test_a_classifier_that_was_fitted_without_masks_reads_a_text_as_written():
    grid = read_frame(pd.DataFrame({"note": ["Ask a@example.org"]}))
    for is_masked, expected in ((False, "Ask a@example.org"), (True, "Ask [email]")):
        column = Column(name="note", kind="text", is_masked=is_masked)
        cells, _ = NewRows("./t.csv", Reading(), ["note"], {"note": column}).values(grid)
        assert cells["note"].to_list() == [expected]
