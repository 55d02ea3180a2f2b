"""A table whose column x is the evidence for its label, and models that read it."""

import re
import zlib

import numpy as np
import pandas as pd

TASK = {
    "label": "ok",
    "group": "sex",
    "method": "random",
    "compare": "none",
    "k": 2,
    "flip_rows": 0,
}
TASK["model"] = "python:tests.support.scores:model"

asked = []


def table(count=600, seed=0, groups=("F", "M"), shares=None):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count).round(3)
    columns = {
        "x": x,
        "age": rng.integers(18, 80, count),
        "sex": rng.choice(groups, count, p=shares),
    }
    return pd.DataFrame(columns | {"ok": np.where(x + rng.normal(0, 0.6, count) > 0, "yes", "no")})


def margin(prompt):
    """The last decimal number, and a little that any change to the prompt moves."""
    numbers = re.findall(r"-?\d+\.\d+", prompt) or [0]
    return float(numbers[-1]) + 0.2 * (zlib.crc32(prompt.encode()) / 2**32 - 0.5)


def model(prompts, labels):
    asked.extend(prompts)
    return [margin(prompt) * np.arange(len(labels)) for prompt in prompts]


def reply(prompt):
    """What a chatty model writes. It declines near the line."""
    value = margin(prompt)
    return (
        "No idea, sorry." if abs(value) < 0.15 else f"**{'Yes' if value > 0 else 'No'}**, since x."
    )
