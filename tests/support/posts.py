"""Made-up posts, with a toy embedder and a toy entailment model that know what their words mean."""

import zlib

import numpy as np
import pandas as pd

DEFINE = {"rude": "This post is rude.", "polite": "This post is polite."}
_RUDE = ["awful", "stupid", "useless", "pathetic", "clueless", "dreadful"]
_POLITE = ["lovely", "helpful", "kind", "thoughtful", "welcome", "generous"]
_FILLER = [
    "the",
    "a",
    "this",
    "that",
    "reply",
    "thread",
    "post",
    "today",
    "again",
    "about",
    "quite",
]


def table(rows=600, labels=0, seed=0):
    """Return the posts with their first `labels` labels, and every row's true label."""
    rng = np.random.default_rng(seed)
    is_rude = rng.random(rows) < 0.3
    texts = []
    for rude in is_rude:
        words = [*rng.choice(_FILLER, 9), *rng.choice(_RUDE if rude else _POLITE, 2)]
        texts.append(" ".join(rng.permutation(words)) + ".")
    truth = np.where(is_rude, "rude", "polite")
    frame = pd.DataFrame({"text": texts, "team": rng.choice(["north", "south"], rows)})
    return frame.assign(tone=np.where(np.arange(rows) < labels, truth, None)), truth


def embed(texts):
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=24)

    return [np.mean([vector(word.strip(".")) for word in text.split()], axis=0) for text in texts]


def entail(pairs):
    odds = []
    for text, sentence in pairs:
        words = text.rstrip(".").split()
        rudeness = sum(word in _RUDE for word in words) - sum(word in _POLITE for word in words)
        odds.append(2 * rudeness if "rude" in sentence else -2 * rudeness)
    return odds


SETTINGS = {
    "label": "tone",
    "positive": "rude",
    "group": "team",
    "define": DEFINE,
    "embedder": "python:tests.support.posts:embed",
    "entailment_model": "python:tests.support.posts:entail",
}
