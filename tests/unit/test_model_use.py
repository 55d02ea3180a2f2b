"""A blend uses a model that may know something, and credits it only on evidence."""

import re
import zlib

import numpy as np
import pytest

from benchmarks.support.instant import Counting
from fairjudge.model.blend import BLEND
from fairjudge.model.blend.screening import follows_rows, may_know_labels
from fairjudge.model.blend.weighing import block_of
from tests.support.few_labels import people, problem


def model_of(column, weight):
    """Its margin is that column's value times `weight`, and noise that depends on the prompt."""

    def score(prompts):
        values = [float(re.findall(rf"{column}\D+?(-?\d+\.\d+)", text)[-1]) for text in prompts]
        noise = [zlib.crc32(text.encode()) / 2**30 - 2 for text in prompts]
        return np.outer(weight * np.array(values) + noise, [-0.5, 0.5]) - 9

    return Counting(score)


def details(labels, seed, model):
    return BLEND.select(problem(people(labels, seed), people(500, 99), model, max_gap=1)).details


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_knows_nothing_is_neither_used_nor_credited(seed):
    found = details(32, seed, model_of("skill", 0))
    assert found["model_use"] == "no gain"
    assert not found["model_helped"]


def test_a_model_that_reads_a_useless_column_is_not_credited():
    assert not details(32, 0, model_of("noise", 3))["model_helped"]


def test_a_weak_model_is_used_even_with_few_labels():
    assert details(16, 0, model_of("skill", 1))["model_use"] in ("taught", "read")


@pytest.mark.parametrize("label_count", [2, 4])
def test_noise_seldom_passes_the_screen_and_a_weak_model_mostly_does(label_count):
    rng = np.random.default_rng(0)

    def passes(weight):
        features = rng.normal(size=(200, 6))
        labels = (features[:32, :label_count] + rng.normal(size=(32, label_count))).argmax(axis=1)
        logits = weight * features[:, :label_count] + rng.normal(size=(200, label_count))
        margins = logits[:, 1:] - logits[:, :1]
        is_following = follows_rows([block_of("table", features, 1)], margins)
        return may_know_labels(margins[:32], labels, is_following)

    assert np.mean([passes(0) for _ in range(100)]) <= 0.05
    assert np.mean([passes(0.6) for _ in range(100)]) >= 0.9
