"""What `fit` makes of a table with few labels."""

import html
import json
import re
import shlex
import shutil

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from sklearn.metrics import balanced_accuracy_score

import fairjudge
from fairjudge import FairPromptClassifier, InputError, Settings
from fairjudge.classifier import Classifier
from fairjudge.cli.arguments import build_parser
from tests.support import in_memory, loans
from tests.support.few_labels import FIT, with_few_labels
from tests.support.loans import lending, with_column
from tests.support.mock_server import Mock
from tests.support.reviews import READER, asked, reader, reviews
from tests.support.server import serve
from tests.support.tiny import make_model, make_tokenizer


def fit(rows, labelled=range(60), **changes):
    return in_memory.fit(loans.frame(with_few_labels(rows, labelled)), **FIT | changes)


@pytest.fixture(scope="module")
def fitted():
    return fit(lending())


def test_its_figures_hold_on_rows_that_it_never_saw(fitted):
    result = fitted.result
    new = loans.frame(lending(12_000))[6000:]
    answers = Classifier(fitted.saved).predict(new.drop(columns=["sex", "id", "race"]))
    labels, predictions = 1 * (new["approved"] == "yes"), answers["prediction"]
    low, high = result["intervals"]["balanced_accuracy"]
    assert 0.55 < low < balanced_accuracy_score(labels, predictions) < high
    assert demographic_parity_difference(labels, predictions, sensitive_features=new["sex"]) < 0.05
    own = fitted.answers.filter(classifier="blend", role="fold")
    assert len(own) == 60
    assert result["metrics"]["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(own["label"], own["prediction"])
    )
    sources = result["confirmation"]["rows_by_source"]
    assert sources["cross_validated"] == 60
    assert 2800 < sources["unlabelled"] < 3150


def test_the_rivals_gaps_are_measured_on_the_same_rows_where_that_is_free(fitted):
    result = fitted.result

    def rows(figures):
        return sum(group["rows"] for group in figures["groups"])

    rivals = result["comparisons"]
    assert rows(rivals["regression alone"]) == rows(rivals["no limit"]) == rows(result) > 2800
    assert rows(rivals["prompt alone"]) == 60
    assert np.ptp(rivals["no limit"]["intervals"]["dp_gap"]) < 0.1
    assert np.ptp(rivals["prompt alone"]["intervals"]["dp_gap"]) > 0.2


def test_the_report_shows_the_head(fitted):
    result, page = fitted.result, html.unescape(in_memory.report(fitted))
    for heading in ("rests on", "more labels would give"):
        assert heading in page
    assert f"right on {result['metrics']['accuracy']:.0%} of the labelled held-out rows" in page
    dots = re.findall(r'class="(fj-own|fj-rival)"[^>]*/><text class="fj-number"[^>]*>(\d)<', page)
    assert dots[-2:] == [("fj-rival", "2"), ("fj-own", "1")]
    assert result["details"]["goes_with_group"][0]["name"] == "region"


def test_the_reports_command_repeats_the_fit(fitted):
    command = re.search("<pre>fairjudge (.*)</pre>", html.unescape(in_memory.report(fitted)))[1]
    flags = vars(build_parser().parse_args(shlex.split(command)))
    settings = {
        name: flags[name] for name in flags.keys() & Settings.model_fields.keys() - {"source"}
    }
    again = in_memory.run(loans.frame(with_few_labels(lending(), range(60))), **settings)
    assert again.saved.head == fitted.saved.head
    assert again.saved.offsets == fitted.saved.offsets


def test_the_rows_without_a_label_show_a_proxy_that_the_few_labelled_ones_hide():
    rows = loans.frame(with_few_labels(lending(600), range(20)))
    found = in_memory.inspect(rows, **FIT, defaults="fit")
    assert [proxy["column"] for proxy in found["proxies"]] == ["region"]


def test_an_accuracy_that_is_still_open_is_unclear_and_not_unusable():
    found = fit(with_column("approved", lambda n, row: ["no", "yes"][n % 2], lending(600)))
    assert "cannot show that this classifier beats guessing" in found.result["verdict"]["headline"]
    assert found.result["verdict"]["level"] == "unclear"
    assert found.saved.fault is None


def test_a_model_that_knows_more_than_the_words_is_kept():
    fitted = fit(reviews(), range(20), model=READER, max_gap=1)
    found, new = fitted.result, loans.frame(reviews(700))[500:]
    assert found["details"]["model_use"] == "read"
    assert found["comparisons"]["regression alone"]["metrics"]["balanced_accuracy"] < 0.8
    answers = Classifier(fitted.saved).predict(new[["text"]])["answer"]
    assert (answers == new["approved"]).mean() > 0.95


def test_a_server_gives_the_margin_alone():
    def top(prompt):
        [[_, margin]] = reader([prompt], None)
        return {" no": -3.0, " yes": margin - 3.0}

    with serve(Mock(top=top)) as url:
        found = fit(reviews(120), range(30), model="m", base_url=url, max_gap=1).result
    assert next(iter(found["details"]["rests_on"])) == "the model's answer"
    assert "the model's hidden state" not in found["details"]["rests_on"]


@pytest.fixture(scope="module")
def with_states(tiny_folder):
    """The label is the last word, which a random model's state tells and a bag of words does not."""
    rng, rows = np.random.default_rng(0), [["text", "sex", "approved"]]
    for n in range(160):
        words = [*rng.choice(["Age", "Race", "Sales", "Private", "Income"], 4), "White", "Black"]
        words[-2:] = words[-2:][:: 1 if n % 2 else -1]
        rows.append([" ".join(words), "FM"[n // 2 % 2], ["no", "yes"][n % 2]])
    own = {"model": str(tiny_folder), "dtype": "float32", "max_gap": 1}
    return fit(rows, range(80), **own, embedder=f"python:{__name__}:lengths"), loans.frame(rows)[
        80:
    ]


def lengths(texts):
    return [[len(text), 1] for text in texts]


def test_a_local_models_hidden_state_is_read_and_saved(with_states, tmp_path):
    fitted, new = with_states
    assert next(iter(fitted.result["details"]["rests_on"])) == "the model's hidden state"
    fitted.saved.write(tmp_path)
    answers = fairjudge.load(tmp_path, anyway=True).predict(new)
    assert (answers["answer"] == new["approved"]).mean() > 0.7


def test_a_head_refuses_another_model_but_not_a_copy(with_states, tiny_folder, tmp_path):
    found, new = with_states
    copy = shutil.copytree(tiny_folder, tmp_path / "copy")
    assert len(Classifier(found.saved, model=str(copy), anyway=False).predict(new)) == 80
    make_model("llama", initializer_range=0.1).save_pretrained(tmp_path / "other")
    make_tokenizer("digits").save_pretrained(tmp_path / "other")
    for other in (str(tmp_path / "other"), READER):
        with pytest.raises(InputError, match=r"fitted with|hidden state"):
            Classifier(found.saved, model=other, anyway=False).predict(new)


@pytest.mark.parametrize(
    "damage",
    [
        lambda head: head["label"]["weights"][0].pop(),
        lambda head: head["encodings"].pop(),
        lambda head: head["reference"].popitem(),
        lambda head: head["label"]["intercepts"].__setitem__(0, float("nan")),
    ],
)
def test_a_damaged_head_is_refused(fitted, tmp_path, damage):
    saved = fitted.saved.model_dump(mode="json")
    damage(saved["head"])
    (tmp_path / "classifier.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        fairjudge.load(tmp_path)


@pytest.mark.parametrize("fairness", ["demographic-parity", "equal-opportunity"])
def test_three_labels_and_a_group_without_any_label(fairness):
    rows = with_column("approved", lambda n, row: "abc"[(int(row[3]) - 10_000) // 30_000], None)
    rows = with_column("sex", lambda n, row: "Other" if n > 330 else row[1], rows)
    found = fit(rows, positive=None, fairness=fairness).result
    assert found["metrics"]["balanced_accuracy"] > 0.6
    assert found["confirmation"]["verdict"] != "met"
    if fairness == "equal-opportunity":
        assert "Other" in found["confirmation"]["reason"]
    else:
        assert {group["group"] for group in found["groups"]} == {"Female", "Male", "Other"}


def _worded(rows):
    return with_column("approved", lambda n, row: {"yes": "keep", "no": "drop"}[row[-1]], rows)


@pytest.mark.parametrize(
    ("change", "labelled", "settings", "message"),
    [
        (list, 6, {}, "too few labels.*at least 10"),
        (list, 0, {}, "label"),
        (lambda rows: with_column("approved", lambda n, row: "yes", rows), 40, {}, "approved"),
        (lambda rows: with_column("sex", lambda n, row: "Male", rows), 40, {}, "two groups"),
        (_worded, 40, {"positive": None, "min_ratio": 0.8}, "--positive drop or keep"),
        (list, 40, {"compare": "judge"}, "needs a fixed split"),
        (list, 40, {"method": "random", "miss_cost": 3}, "--miss-cost is for"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_asked(change, labelled, settings, message):
    asked.clear()
    with pytest.raises(InputError, match=message):
        fit(change(loans.table()), range(labelled), model=READER, **settings)
    assert not asked


def test_feature_overrules_the_columns():
    found = fit(_worded(lending(300)), positive="keep", feature=["income", "race"], max_gap=1)
    assert found.saved.labels == ["drop", "keep"]
    assert set(found.result["details"]["rests_on"]) >= {"income", "race"}


@pytest.mark.parametrize("blank", [None, np.nan])
def test_the_estimator_takes_rows_without_a_label(blank):
    frame = loans.frame(loans.table()).astype({"income": int})
    truth = frame["approved"].map({"no": 3, "yes": 7}) if blank is not None else frame["approved"]
    y = [*truth[:40], *[blank] * 360]
    own = FairPromptClassifier(method="blend", model=FIT["model"], max_gap=0.2)
    own.fit(frame[["income", "region"]], y, sensitive_features=frame["sex"])
    assert own.result_["cross_validation"]["judged"] == 40
    assert (own.predict(frame[["income", "region"]]) == truth).mean() > 0.7
