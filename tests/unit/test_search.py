import itertools

import fairlearn.metrics
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support.replay import Recording
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.core.prompts import Example, Template
from fairjudge.core.votes import vote
from fairjudge.judge.search.diversity import (
    candidate_count,
    choose_candidates,
    choose_jurors,
    diverse_select,
)
from fairjudge.judge.search.forecast import Forecast
from fairjudge.judge.search.greedy import expected_prompts, select_greedily
from fairjudge.judge.search.matrix import VoteMatrix
from fairjudge.judge.search.objective import UNKNOWN, Objective
from fairjudge.judge.search.shortcuts import search_exact
from tests.support.reference import paper_score

seeds = st.integers(0, 2**32 - 1)
omegas = st.sampled_from([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])


class Case:
    """A made-up model over numbered candidates and jurors. Coarse margins make many ties."""

    batch_size = 7

    def __init__(self, seed, candidates, group_count, label_count, noise):
        rng = np.random.default_rng(seed)
        self.seed, self.count, self.label_count, self.noise = seed, candidates, label_count, noise
        self.groups = np.repeat(np.arange(group_count), rng.integers(1, 9, group_count)).tolist()
        self.labels = rng.integers(label_count, size=len(self.groups)).tolist()
        self.base = (
            rng.normal(size=(len(self.groups), label_count)) + np.eye(label_count)[self.labels]
        )
        self.asked = []

    def log_probs(self, shown, juror):
        rng = np.random.default_rng([self.seed, *shown])
        shift, noise = rng.normal(size=self.label_count), rng.normal(size=self.base.shape)
        return (self.base + shift + self.noise * noise)[juror].round()

    def __call__(self, prompts):
        self.asked += prompts
        numbers = [[int(line.split()[0]) for line in prompt.split("\n")] for prompt in prompts]
        return np.array([self.log_probs(shown, juror) for *shown, juror in numbers])

    def algorithm_1(self, k, omega):
        chosen, scores = [], []
        for _ in range(k):
            best, highest = None, -np.inf
            for x in (x for x in range(self.count) if x not in chosen):
                rows = [self.log_probs([*chosen, x], j).tolist() for j in range(len(self.groups))]
                votes = [row.index(max(row)) for row in rows]
                score = paper_score(votes, self.groups, self.labels, omega, self.label_count)
                if score > highest:
                    best, highest = x, score
            chosen.append(best)
            scores.append(float(highest))
        return chosen, scores

    def search(self, mode, k, omega):
        objective = Objective(
            groups=np.array(self.groups),
            labels=np.array(self.labels),
            label_count=self.label_count,
            omega=omega,
        )
        return select_greedily(
            self,
            Template("", "", "", "is", "is", labels=tuple("abc"[: self.label_count])),
            objective,
            candidates=[Example(str(number), 0) for number in range(self.count)],
            jurors=[str(number) for number in range(len(self.groups))],
            k=k,
            search=mode,
            seed=0,
        )


cases = st.builds(
    Case,
    seeds,
    st.integers(2, 45),
    st.integers(2, 3),
    st.integers(2, 3),
    st.sampled_from([0, 0.3, 3]),
)


@pytest.mark.parametrize("mode", ["exhaustive", "exact"])
@settings(max_examples=25)
@given(cases, omegas)
def test_the_picks_are_algorithm_1s_ties_included(mode, case, omega):
    steps = case.search(mode, 2, omega)
    picks, scores = case.algorithm_1(2, omega)
    assert [step.candidate for step in steps] == picks
    assert [step.score for step in steps] == scores
    assert len(set(case.asked)) == len(case.asked) == sum(step.prompts for step in steps)
    most = expected_prompts("exhaustive", case.count, len(case.groups), 2)
    assert len(case.asked) == most if mode == "exhaustive" else len(case.asked) <= most


@settings(max_examples=25)
@given(cases, omegas)
def test_fast_reports_the_real_score_of_its_pick(case, omega):
    [step] = case.search("fast", 1, omega)
    votes = [int(case.log_probs([step.candidate], j).argmax()) for j in range(len(case.groups))]
    assert step.score == float(
        paper_score(votes, case.groups, case.labels, omega, case.label_count)
    )


@given(seeds, st.integers(2, 3), st.integers(2, 3), omegas)
def test_the_ceiling_is_never_below_the_best_completion(seed, group_count, label_count, omega):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), 4 if seed % 2 else rng.integers(2, 6, group_count))
    labels, votes = rng.integers(label_count, size=(2, len(groups)))
    unknown = rng.permutation(len(groups))[: rng.integers(5)]
    votes[unknown] = UNKNOWN
    filled = np.tile(votes, (label_count ** len(unknown), 1))
    filled[:, unknown] = list(itertools.product(range(label_count), repeat=len(unknown)))
    objective = Objective(groups=groups, labels=labels, label_count=label_count, omega=omega)
    assert objective.ceiling(votes) >= objective.points(filled).max()
    if (label_count == 2 and seed % 2) or not len(unknown):
        assert objective.ceiling(votes) == objective.points(filled).max()


def test_a_tied_vote_goes_to_label_0():
    assert vote(np.log([[0.5, 0.5], [0.4, 0.6]])).tolist() == [0, 1]


def recording(noise, candidates=300):
    rng = np.random.default_rng(5)
    groups, labels = np.repeat([0, 1], 50), np.tile(np.repeat([0, 1], 25), 2)
    margins = rng.normal(size=100) + labels - 0.5 + rng.normal(size=(candidates, 1))
    return Recording(margins + noise * rng.normal(size=margins.shape), groups, labels)


def test_fast_spends_more_when_its_predictions_fail():
    spent = []
    for noise in (0.05, 0.4, 2):
        step = recording(noise)
        pick, prompts = step.search("fast", seed=0)
        assert step.scores().max() - step.scores()[pick] <= 0.02
        spent.append(prompts / step.margins.size)
    assert spent[0] < 1 / 10
    assert spent[0] * 1.5 < spent[1] < spent[2] / 1.5


def test_exact_saves_prompts():
    step = recording(0.2)
    pick, prompts = step.search("exact", seed=0)
    assert pick == step.scores().argmax()
    assert prompts * 1.5 < step.margins.size


@pytest.mark.parametrize("mode", ["exact", "fast"])
@pytest.mark.parametrize(
    "margins", [lambda m: 0 * m, lambda m: np.sign(m) * 1e6, lambda m: m * 1e-8]
)
def test_constant_certain_and_faint_models(mode, margins):
    step = recording(0.1, candidates=60)
    step = Recording(margins(step.margins), step.groups, step.labels)
    pick, _ = step.search(mode, seed=0)
    assert step.scores().max() - step.scores()[pick] <= (0 if mode == "exact" else 0.03)


@given(seeds, st.integers(1, 25))
def test_diverse_select_is_algorithm_2(seed, count):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(25, 6)) * rng.uniform(0.1, 10, (25, 1))
    picked = diverse_select(vectors, count, rng).tolist()
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity, expected = unit @ unit.T, picked[:1]
    while len(expected) < count:
        rest = [row for row in range(25) if row not in expected]
        expected.append(min(rest, key=lambda row: similarity[row, expected].max()))
    assert picked == expected


def test_identical_and_zero_embeddings_are_each_picked_once():
    vectors = np.array([[1.0, 0], [1, 0], [0, 0], [1, 0]])
    assert sorted(diverse_select(vectors, 4, np.random.default_rng(0))) == [0, 1, 2, 3]


def test_the_jury_is_balanced_and_apart_from_the_candidates():
    rng = np.random.default_rng(0)
    vectors, (groups, labels) = rng.normal(size=(200, 5)), rng.integers(2, size=(2, 200))
    jury = choose_jurors(vectors, groups=groups, labels=labels, per_cell=7, seed=1)
    assert np.bincount(2 * groups[jury] + labels[jury]).tolist() == [7] * 4
    assert sorted([*jury, *choose_candidates(vectors, jury=jury, count=172, seed=1)]) == list(
        range(200)
    )
    assert set(jury) != set(
        choose_jurors(vectors, groups=groups, labels=labels, per_cell=7, seed=2)
    )


def test_a_share_of_candidates_is_rounded_up_exactly():
    assert [candidate_count(*case) for case in [("3%", 29205), ("7%", 100), (12, 50)]] == [
        877,
        7,
        12,
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fairness", GAP_OF)
def test_each_fairness_term_is_fairlearns_and_exact_search_holds_for_it(seed, fairness):
    rng = np.random.default_rng(seed)
    groups, labels = np.repeat([0, 1, 2], 8), np.tile([0, 1], 12)
    margins = rng.normal(size=24) + labels + rng.normal(size=(40, 1)) + rng.normal(0, 0.4, (40, 24))
    objective = Objective(groups=groups, labels=labels, label_count=2, omega=0.7, fairness=fairness)
    ballot = VoteMatrix(objective, lambda c, j: np.outer(margins[c, j], [0, 1]), 40)
    search_exact(ballot, rng)
    votes = (margins > 0).astype(int)
    assert ballot.leader() == objective.points(votes).argmax()
    reference = getattr(fairlearn.metrics, fairness.replace("-", "_") + "_difference")
    expected = reference(labels, votes[0], sensitive_features=groups)
    assert objective.describe(votes[0])["gap"] == pytest.approx(expected)


@settings(max_examples=20)
@given(seeds, st.integers(2, 3))
def test_a_forecast_is_the_same_alone_or_among_others_and_keeps_known_votes(seed, label_count):
    rng = np.random.default_rng(seed)
    groups, labels = np.repeat([0, 1], 10), rng.integers(label_count, size=20)
    log_probs = rng.normal(size=(12, 20, label_count)) + rng.normal(size=(12, 1, label_count))
    objective = Objective(groups=groups, labels=labels, label_count=label_count, omega=0.7)
    ballot = VoteMatrix(objective, lambda c, j: log_probs[c, j], 12)
    everyone = np.arange(12)
    ballot.ask(everyone[:4])
    ballot.ask(everyone, (rng.random((3, 20)) < 0.3)[rng.integers(3, size=12)])
    forecast = Forecast(ballot)
    together = forecast.predict(everyone)
    for one in everyone:
        alone = forecast.predict(everyone[[one]])
        assert np.allclose(
            [alone.mean[0], alone.spread[0]], [together.mean[one], together.spread[one]]
        )
    for votes in forecast.sample_votes(everyone, 4, rng).transpose(1, 0, 2):
        assert (votes == log_probs.argmax(axis=-1))[ballot.asked].all()
        assert set(votes.ravel()) <= set(range(label_count))
