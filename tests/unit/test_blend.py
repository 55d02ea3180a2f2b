"""The blend's arithmetic, against independent references and made-up people with a known truth."""

import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score

from benchmarks.support.instant import Counting
from fairjudge.core.folds import FOLDS, folds_of, lots_of
from fairjudge.fitting.label_next import wanted_rows
from fairjudge.model.blend import BLEND
from fairjudge.model.blend.blender import Blender
from fairjudge.model.blend.drafts import Drafter, Prompted
from fairjudge.model.blend.learning import learn, taught
from fairjudge.model.blend.losses import gain_in_loss
from fairjudge.model.blend.weighing import block_of, fit_blocks, weigh
from fairjudge.model.logistic import FAIR_LOGISTIC, LOGISTIC
from fairjudge.verdicts.answers import OVERLAP
from fairjudge.verdicts.evaluation import accuracy_range
from tests.support.few_labels import people, problem

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("label_count", [2, 3])
def test_the_regression_is_scikit_learns_on_scaled_features(label_count):
    rng = np.random.default_rng(0)
    dense, rare = rng.normal(3, 2, (80, 4)), sparse.random(80, 30, 0.1, "csr", rng=rng)
    labels = (dense[:, :label_count] + rng.normal(0, 2, (80, label_count))).argmax(axis=1)
    blocks = [block_of("dense", dense, 2.0), block_of("rare", rare, 0.5)]
    parts = [(dense, 2.0), (rare.toarray(), 0.5)]
    scaled = [width * (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum()) for x, width in parts]
    features = np.hstack([*scaled, np.full((80, 1), 3.0)])
    theirs = LogisticRegression(fit_intercept=False, tol=1e-8).fit(features, labels)
    ours = softmax(fit_blocks(blocks, labels, label_count).logits(blocks), axis=1)
    assert ours == pytest.approx(theirs.predict_proba(features), abs=3e-3)


def test_the_labels_widen_a_telling_block_and_narrow_an_idle_one():
    rng = np.random.default_rng(0)
    telling, idle = rng.normal(size=(200, 5)), rng.normal(size=(200, 40))
    labels = (2 * telling.sum(axis=1) + rng.logistic(size=200) > 0).astype(int)
    wide, narrow = weigh([block_of("a", telling, 2), block_of("b", idle, 2)], labels, 2).widths
    assert wide > 2.5 > 1.5 > narrow


def test_a_row_that_it_learned_from_is_scored_as_a_new_one():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(100, 500)), rng.integers(2, size=100)
    learned = learn([block_of("noise", features, 8)], np.arange(100), labels, 2)
    assert (learned.linear().logits(features).argmax(axis=1) == labels).mean() > 0.9
    assert (learned.logits.argmax(axis=1) == labels).mean() < 0.65


@pytest.mark.parametrize("label_count", [2, 3])
def test_what_the_model_taught_makes_up_for_missing_labels(label_count):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 30))
    truth = np.pad(features @ rng.normal(size=(30, label_count - 1)), [(0, 0), (1, 0)])
    labels, asked = truth.argmax(axis=1), np.arange(400)
    margins = 7 + truth[asked, 1:] + rng.normal(0, 4, (400, label_count - 1))
    known = np.concatenate([np.flatnonzero(labels == y)[:3] for y in range(label_count)])
    plain = [block_of("features", features, 1)]
    pupil = taught(plain, asked, margins)

    covariances = np.cov(features[asked].T, margins.T)[:30, 30:]
    assert np.corrcoef(pupil[0].expected[:, 1:].ravel(), covariances.ravel())[0, 1] > 0.99
    alone, helped = (
        (learn(blocks, known, labels[known], label_count).logits.argmax(axis=1) == labels).mean()
        for blocks in (plain, pupil)
    )
    assert helped > alone + 0.15


@pytest.mark.parametrize("rare", [2, 5, 30])
def test_of_two_equal_heads_one_seldom_seems_better_however_rare_a_label(rare):
    rng, labels = np.random.default_rng(0), (np.arange(60) < rare).astype(int)
    logits = rng.normal([0, np.log(rare / (60 - rare))], 0.5, (500, 2, 60, 2))
    gains, doubts = np.transpose([gain_in_loss(first, second, labels) for first, second in logits])
    assert (abs(gains) > doubts).mean() < 0.07
    assert np.median(doubts) == pytest.approx(stats.t.ppf(0.975, rare - 1) * gains.std(), rel=0.3)


def _answers(own, rows):
    return BLEND.answers(own, BLEND.select(own), rows)[0]


@pytest.mark.parametrize("groups", [2, 4])
def test_forty_labels_and_unlabelled_rows_keep_the_limit(groups):
    train, others, test = people(40, 0, groups), people(8000, 1, groups), people(8000, 2, groups)
    held, free = (_answers(problem(train, others, max_gap=limit), test) for limit in (0.05, 1))
    gaps = [np.ptp([a[test.groups == g].mean() for g in range(groups)]) for a in (held, free)]
    assert gaps[0] < 0.05 < gaps[1]
    assert balanced_accuracy_score(test.labels, held) > 0.72


def test_a_dearer_miss_is_made_less_often():
    train, others, test = people(300, 0), people(400, 1), people(3000, 2)
    cheap, dear = (_answers(problem(train, others, max_gap=1, miss_cost=c), test) for c in (1, 6))

    def cost(answers):
        return 6 * (test.labels > answers).sum() + (test.labels < answers).sum()

    assert recall_score(test.labels, dear) > recall_score(test.labels, cheap) + 0.1
    assert cost(dear) < 0.8 * cost(cheap)


def fickle(prompts):
    """Knows the skill, and how well depends on the demonstrations."""
    margins = []
    for prompt in prompts:
        *shown, skill = re.findall(r"skill\D+?(-?[\d.]+)", prompt)
        doubt = zlib.crc32(" ".join(shown).encode()) % 5
        margins.append(float(skill) + doubt * (zlib.crc32(prompt.encode()) / 2**32 - 0.5) * 3)
    return np.log(softmax(np.outer(margins, [0, 1]), axis=1))


def test_the_demonstrations_labels_are_not_lost_to_the_head():
    own = problem(people(16, 0), people(200, 1), k=4, max_gap=1)
    blender, shown, others = Blender(own), own.order[:4], own.order[4:]
    asked = np.concatenate([others, np.arange(16, 116)])
    silent = np.zeros((len(asked), 1))
    drafter, prompted = Drafter(own), Prompted(shown, silent, silent[:, :0])
    live = drafter.from_readers(own.order, asked, [], prompted, drafter.table.blocks)
    plain = blender.fit(own.order).head.label
    assert live.head.label.weights[-1][:-1] == pytest.approx(plain.weights[-1], abs=0.02)
    assert len(live.learned.logits) == len(asked)


def test_a_folds_fit_does_not_depend_on_the_labels_that_it_holds_out():
    own = problem(people(50, 0), people(600, 1), Counting(fickle), k=4)
    is_held = own.folds == 2
    flipped = np.where(is_held, 1 - own.train.labels, own.train.labels)
    other = replace(own, train=replace(own.train, labels=flipped))
    vars(other)["_drawn"] = own.order, own.folds
    # The least share of each answer follows all labels, and is far from binding here.
    first, second = (BLEND.select_in_folds(p, [np.flatnonzero(~is_held)])[0] for p in (own, other))
    assert first == second
    assert first.parts["prompt alone"].rows
    assert not is_held[first.parts["prompt alone"].rows].any()


@given(seeds, st.integers(2, 4))
def test_folds_share_out_each_label_and_keep_copies_together(seed, label_count):
    rng = np.random.default_rng(seed)
    labels, order = rng.integers(label_count, size=60), rng.permutation(60)
    folds = folds_of(labels, order)
    assert all(np.ptp(np.bincount(folds[labels == y], minlength=FOLDS)) <= 1 for y in set(labels))
    assert (folds_of(labels, order[:30])[order[:30]] == folds[order[:30]]).all()
    cases = rng.integers(20, size=60).astype(str).tolist()
    assert len(set(zip(cases, folds_of(labels, order, cases), strict=True))) == len(set(cases))


@given(st.lists(st.sampled_from("abcdef"), min_size=1), seeds)
def test_a_rows_lot_holds_as_the_table_grows_and_is_rearranged(contents, seed):
    grown = np.random.default_rng(seed).permutation([*contents, "a", "z"]).tolist()
    lots = lots_of(contents, "salt")
    assert len(set(lots)) == len(contents)
    assert set(zip(contents, lots, strict=True)) < set(
        zip(grown, lots_of(grown, "salt"), strict=True)
    )


@pytest.mark.parametrize(("labels", "expected"), [(10, 16), (50, 50), (400, 200)])
def test_the_rows_to_label_are_spare_ones_in_their_random_order(labels, expected):
    own = problem(people(labels, 0), people(1000, 1))
    assert wanted_rows(own) == own.spare.row_ids[:expected].tolist()


def accuracy_interval(labels, predictions):
    return accuracy_range(np.bincount(2 * labels + predictions, minlength=4).reshape(2, 2), OVERLAP)


def test_the_interval_stays_wide_when_a_rare_label_is_always_right():
    labels = np.repeat([0, 1], [50, 3])
    low, high = accuracy_interval(labels, labels)
    assert (low < 0.7, high) == (True, pytest.approx(1))


@pytest.mark.parametrize("rows", [(12, 4), (45, 15), (200, 200)])
def test_the_interval_covers_a_fixed_classifiers_accuracy(rows):
    rng, labels, recalls = np.random.default_rng(0), np.repeat([0, 1], rows), np.array([0.9, 0.7])
    right = rng.random((500, len(labels))) < recalls[labels]
    ends = np.array([accuracy_interval(labels, np.where(r, labels, 1 - labels)) for r in right])
    assert 0.95 <= ((ends[:, 0] <= 0.8) & (ends[:, 1] >= 0.8)).mean() < 1


def test_of_the_two_regressions_only_the_fair_one_keeps_the_gap():
    task = problem(people(3000, 0), people(10, 1), max_gap=0.05)
    new = people(6000, 2)
    gaps = {}
    for name, method in {"plain": LOGISTIC, "fair": FAIR_LOGISTIC}.items():
        answers, _ = method.answers(task, method.select(task), new)
        gaps[name] = abs(answers[new.groups == 0].mean() - answers[new.groups == 1].mean())
        assert (answers == new.labels).mean() > 0.74
    assert gaps["fair"] < 0.05
    assert gaps["plain"] > 0.1
