"""`python:` models and embedders that count their calls or misbehave."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from benchmarks import synthetic
from tests.support.server import eventually

scored = []
embedded = []


def counted(prompts, labels):
    scored.extend(prompts)
    return synthetic.additive(prompts, labels)


def embed(texts):
    embedded.extend(texts)
    return synthetic.embed(texts)[:, :32]


def mortal(prompts, labels):
    """Logs its calls in $CALLS, and sends its group $SIGNAL once it has scored $LIFE prompts."""
    print("chatter on standard output")
    with Path(os.environ["CALLS"]).open("a") as log:
        log.write("." * len(prompts))
    scores = counted(prompts, labels)
    if len(scored) > int(os.environ.get("LIFE", 10**9)):
        os.killpg(0, getattr(signal, os.environ["SIGNAL"]))
    return scores


def always_zero(prompts, labels):
    return [[0.0, -np.inf]] * len(prompts)


def not_a_number(prompts, labels):
    return [[0.0, np.nan]] * len(prompts)


def flat(prompts, labels):
    return [0.0] * len(prompts)


def flaky(prompts, labels):
    if len(scored) > 200 and "dropped" not in scored:
        scored.append("dropped")
        raise ConnectionResetError
    return counted(prompts, labels)


def paired(prompts, labels):
    """Signs in beside $CALLS with its worker's name, and answers once a second process has."""
    folder = Path(os.environ["CALLS"]).parent
    if not scored:
        (folder / f"caller-{os.getpid()}").write_text(os.environ["PREFECT__WORKER_NAME"])
        eventually(lambda: len(list(folder.glob("caller-*"))) >= 2)
        time.sleep(6)  # Only a stage of over five seconds shows its progress in Prefect.
    return counted(prompts, labels)


def stuck(prompts, labels):
    Path(os.environ["CALLS"]).write_text(str(os.getpid()))
    time.sleep(600)


def raising(prompts, labels):
    scored.append("blew")
    raise RuntimeError("the fuse blew")


SMALL = {
    "model": "python:tests.support.models:counted",
    "embedder": "python:tests.support.models:embed",
    "max_train_rows": 400,
    "max_test_rows": 300,
    "jury_size": 5,
    "candidates": 30,
    "k": 3,
}


def flags(settings):
    names = {name: "-k" if name == "k" else "--" + name.replace("_", "-") for name in settings}
    return [part for name, value in settings.items() for part in (names[name], str(value))]
