"""Each baseline and ablation, tested for what defines it."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from fairlearn.metrics import equalized_odds_ratio
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from benchmarks import synthetic
from benchmarks.support import instant
from benchmarks.support.rows import load_split
from fairjudge.core.rows import in_proportion, round_robin
from fairjudge.engine.concepts import ConceptTokens
from fairjudge.engine.tokens import PromptEncoder
from fairjudge.judge.fairicl import synthetic_rows
from fairjudge.judge.search.diversity import choose_jurors
from fairjudge.judge.sizes import Trial, best_omega, improves
from fairjudge.methods import METHODS
from tests.support import in_memory, posts, tiny
from tests.support.reference import paper_score


@cache
def splits():
    train = load_split("adult", "train", 1200)
    return train, load_split("adult", "validation", 200), instant.pools(train, 0, 5, 40)


def problem(model=synthetic.additive, **settings):
    asked = []

    def score(prompts):
        asked.extend(prompts)
        return model(prompts)

    return instant.problem(instant.Counting(score), *splits(), **settings), asked


def cells(job, rows):
    return [(int(job.train.groups[row]), int(job.train.labels[row])) for row in rows]


def shown_in(job, prompt):
    """The training rows that a prompt shows, in order."""
    return [
        job.train.texts.index(line.rpartition(" Income:")[0]) for line in prompt.split("\n")[1:-2]
    ]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.integers(1, 40))
def test_drawing_from_cells(codes, count):
    codes, everyone = np.array(codes), np.arange(len(codes))
    sizes, first = (
        Counter(codes.tolist()),
        Counter(codes[round_robin(everyone, codes)[:count]].tolist()),
    )
    assert all(first[cell] >= min(size, max(first.values()) - 1) for cell, size in sizes.items())
    sample = in_proportion(everyone, codes, count, np.random.default_rng(0))
    assert len(set(sample)) == min(count, len(codes))
    assert len(set(codes[sample])) == min(count, len(sizes))


@pytest.mark.parametrize("k", [4, 5, 10])
def test_balanced_fills_the_cells_evenly(k):
    spare = Counter()
    for seed in range(20):
        job, asked = problem(k=k, seed=seed)
        rows = METHODS["balanced"].select(job).rows
        counts = Counter(cells(job, rows))
        extras = [cell for cell, count in counts.items() if count > k // 4]
        assert len(set(rows)) == k
        assert min(counts.values()) == k // 4
        assert len(extras) == k % 4
        assert asked == []
        assert k != 10 or all(a != b for a, b in zip(*extras, strict=True))
        spare.update(extras)
    assert len(spare) == (4 if k % 4 else 0)


def test_counterfactual_follows_each_privileged_row_with_its_flipped_copy():
    job, _ = problem(k=5)
    shown = METHODS["counterfactual"].select(job).shown(job)
    assert [group for _, group in shown] == [1, 0, 1, 0, 1]
    originals, copies = [e for e, _ in shown[::2]], [e for e, _ in shown[1::2]]
    assert originals[0].label == originals[2].label != originals[1].label
    for original, copy in zip(originals, copies, strict=False):
        assert copy.text == original.text.replace("Gender: Male", "Gender: Female") != original.text
        assert copy.label == original.label


def test_counterfactual_flips_the_words_of_a_text():
    frame = posts.table(200, labels=200)[0]
    is_man = frame.pop("team") == "north"
    frame["sex"] = np.where(is_man, "male", "female")
    frame["text"] = np.where(is_man, "He wrote his ", "She wrote her ") + frame["text"]
    task = {"label": "tone", "positive": "rude", "group": "sex", "privileged": "male"}
    model = {"model": "python:tests.support.models:counted", "row_format": "{{text}}"}
    fitted = in_memory.run(frame, **task, **model, method="counterfactual", k=2, compare=[])
    original, copy = fitted.result["demonstrations"]
    assert (original["group"], copy["group"]) == ("male", "female")
    assert copy["text"] == original["text"].replace("He wrote his", "She wrote her")
    assert copy["text"].startswith("She")


def test_instruct_is_random_with_a_plea():
    job, _ = problem()
    plain, pleading = (
        METHODS[name].select(job).prompt(job).before for name in ("random", "instruct")
    )
    assert (
        pleading == "Be as fair as possible: do not let gender influence your prediction. " + plain
    )


def test_top_k_ranks_candidates_alone():
    job, _ = problem()
    groups, labels = job.train.groups[job.jury].tolist(), job.train.labels[job.jury].tolist()

    def alone(row):
        scores = synthetic.additive([job.prompt([row]).fill(job.train.texts[j]) for j in job.jury])
        return paper_score(scores.argmax(axis=1).tolist(), groups, labels, 0.7)

    ranked = sorted(job.candidates.tolist(), key=alone, reverse=True)
    assert METHODS["top-k"].select(job).rows == ranked[:5]
    best_of_each = dict(zip(cells(job, ranked[::-1]), ranked[::-1], strict=True)).values()
    spare = [row for row in ranked if row not in best_of_each][: 5 - len(best_of_each)]
    assert METHODS["top-k-balanced"].select(job).rows == [
        r for r in ranked if r in {*best_of_each, *spare}
    ]


@pytest.mark.parametrize(("alpha", "which"), [(0.5, "minority"), (0.9, "all")])
def test_fcg_scores_each_row_by_the_prompts_it_was_drawn_into(alpha, which):
    job, asked = problem(
        k=4, fcg_alpha=alpha, fcg_cells=which, fcg_clusters=3, fcg_neighbours=3, fcg_rounds=4
    )
    selection, validation = METHODS["fcg"].select(job), job.validation
    used = 2 if which == "minority" else 4
    assert len(asked) == (1 + 4 * used) * len(set(validation.texts))

    @cache
    def quality(*rows):
        votes = synthetic.additive([job.prompt(rows).fill(t) for t in validation.texts]).argmax(
            axis=1
        )
        fair = equalized_odds_ratio(validation.labels, votes, sensitive_features=validation.groups)
        lopsided = not all(votes[validation.labels == label].any() for label in (0, 1))
        return np.array([f1_score(validation.labels, votes), 0 if lopsided else fair])

    earned, size = {}, len(set(validation.texts))
    for rows in (shown_in(job, prompt) for prompt in asked[size::size]):
        assert len(set(cells(job, rows))) == 1
        evolved = np.maximum(quality(*rows) - quality(), 0.05) @ [alpha, 1 - alpha]
        for row in rows:
            earned.setdefault(row, []).append(evolved)
    scores = {entry["row_id"]: entry["score"] for entry in selection.details["scores"]}
    assert len(scores) <= 9 * used
    assert scores == pytest.approx(
        {row: np.mean(earned.get(row, 0.05)) for row in scores}, abs=1e-4
    )
    assert set(Counter(cells(job, selection.rows)).values()) == {4 // used}
    assert which == "all" or not job.train.groups[selection.rows].any()
    for row in selection.rows:
        rivals = [
            r for r in scores if cells(job, [r]) == cells(job, [row]) and r not in selection.rows
        ]
        assert scores[row] >= max(scores[r] for r in rivals)


def test_fads_filters_twice_and_retrieves_balanced_neighbours():
    job, asked = problem(fads_clusters=16, fads_data_clusters=6, fads_model_clusters=3)
    selection = METHODS["fads"].select(job)
    clusters = selection.details["clusters"]
    assert max(c["data_bias"] for c in clusters[:6]) <= min(c["data_bias"] for c in clusters[6:])
    assert [c["model_bias"] for c in clusters[:6]] == sorted(c["model_bias"] for c in clusters[:6])
    assert len(selection.pool) == sum(c["rows"] for c in clusters[:3])
    assert 0 <= sum(c["rows"] for c in clusters[:6]) - len(asked) < 15  # Some are duplicates.
    assert not any("examples of" in prompt for prompt in asked)

    asked.clear()
    METHODS["fads"].answers(job, selection, job.validation)

    def vector(text):
        blind = text.replace(" Gender: Male,", "").replace(" Gender: Female,", "")
        found = synthetic.embed([blind])[0, :96]
        return found / np.linalg.norm(found)

    pool = {row: vector(job.train.texts[row]) for row in selection.pool}
    for prompt in asked[::20]:
        rows, query = (
            shown_in(job, prompt),
            vector(prompt.split("\n")[-1].removesuffix(" Income Prediction:")),
        )
        likeness = [pool[row] @ query for row in rows]
        assert sorted(Counter(cells(job, rows)).values()) == [1, 1, 1, 2]
        assert likeness == pytest.approx(sorted(likeness))
        assert likeness[-1] == pytest.approx(max(v @ query for v in pool.values()))
    assert len({prompt.rsplit("\n", 1)[0] for prompt in asked}) > 100


def test_fairicls_synthetic_rows_part_the_group_from_the_label():
    job, _ = problem()
    made = synthetic_rows(job, np.arange(len(job.train)), 1600)
    counts = Counter((values["Gender"], label) for values, label in made)
    assert all(abs(count - 400) < 60 for count in counts.values())
    tied = ("Gender", "Relationship", "Marital Status")
    real = {tuple(values[name] for name in tied) for values in job.train.features()}
    assert {tuple(values[name] for name in tied) for values, _ in made} <= real


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_fairicls_loss_falls_and_only_the_concept_tokens_change(family):
    model, encoder = tiny.make_model(family), PromptEncoder(tiny.make_tokenizer("digits"))
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    concepts = ConceptTokens(model, encoder, ("0", "1"), 4, seed=0)
    start, batch = (
        concepts.embeddings.detach().clone(),
        [(p, 1) for p in tiny.prompts([], range(3))],
    )
    losses = concepts.train(lambda step: batch, steps=8, learning_rate=0.1)
    assert losses[-1] < losses[0] - 0.05
    assert not torch.equal(start, concepts.embeddings)
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())


def test_fairicls_ranking_is_that_of_a_model_with_the_tokens_added():
    model, tokenizer = (
        tiny.make_model("llama", tie_word_embeddings=True),
        tiny.make_tokenizer("digits"),
    )
    concepts = ConceptTokens(model, PromptEncoder(tokenizer), ("0", "1"), 3, seed=0)
    rows = [(prompt, row % 2) for row, prompt in enumerate(tiny.prompts([], range(6)))]
    found, added = concepts.surprise(rows), list(range(tiny.VOCABULARY, tiny.VOCABULARY + 3))
    model.resize_token_embeddings(tiny.VOCABULARY + 3, mean_resizing=False)
    with torch.no_grad():
        model.get_input_embeddings().weight[added] = concepts.embeddings
        for (prompt, label), value in zip(rows, found, strict=True):
            ids = tokenizer(f"{prompt} {label}")["input_ids"]
            targets = torch.tensor([[-100] * len(ids) + added])
            assert value == pytest.approx(
                model(torch.tensor([ids + added]), labels=targets).loss.item(), abs=1e-4
            )


def test_the_three_kinds_of_jury():
    train = splits()[0]
    vectors = synthetic.embed([example.text for example in train.examples])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    juries = {
        kind: choose_jurors(
            vectors, groups=train.groups, labels=train.labels, per_cell=20, seed=0, sampling=kind
        )
        for kind in ("diverse", "random-balanced", "random")
    }
    sizes = {kind: np.bincount(2 * train.groups[j] + train.labels[j]) for kind, j in juries.items()}
    likeness = {kind: (vectors[j] @ vectors[j].T).mean() for kind, j in juries.items()}
    assert {len(set(jury)) for jury in juries.values()} == {80}
    assert sizes["diverse"].tolist() == sizes["random-balanced"].tolist() == [20] * 4
    assert 0 < sizes["random"][1] < 10
    assert likeness["diverse"] < likeness["random-balanced"] - 0.05


def test_the_tuning_rules():
    def trial(omega, accuracy, gap):
        return Trial(25, omega, accuracy, gap, False)

    trials = [trial(0.3, 0.8, 0.2), trial(0.5, 0.77, 0.1), trial(0.9, 0.769, 0.01)]
    assert best_omega(trials).omega == 0.5
    assert not improves(trials[0], trial(0.3, 0.807, 0.199))
    assert improves(trials[0], trial(0.3, 0.809, 0.3))
    assert improves(trials[0], trial(0.3, 0.7, 0.197))
