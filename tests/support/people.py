"""Made-up people with one merit each, and models that read it."""

import re
import zlib

import numpy as np
import pandas as pd

TASK = {"label": "repaid", "group": "sex", "model": f"python:{__name__}:score", "compare": "none"}
PLUS = TASK | {"method": "judge-plus", "max_gap": 0.1, "k": 2, "budget": 600, "flip_rows": 0}
PLUS |= {"answer_rate": "0.3,0.7"}


def people(count, tilt=0.0, seed=0):
    """`tilt` raises men's merit. At 0.55, a middling threshold has a true gap of about 0.15."""
    rng = np.random.default_rng([seed, count])
    is_man, repaid = rng.integers(0, 2, (2, count))
    merit = 1.6 * (repaid - 0.5) + tilt * (is_man - 0.5) + rng.normal(size=count)
    return pd.DataFrame(
        {"merit": merit.round(4), "sex": np.array(["F", "M"])[is_man], "repaid": repaid}
    )


def merits(prompts):
    return np.array([float(re.findall(r"-?\d+\.\d+", "0.0 " + prompt)[-1]) for prompt in prompts])


def _log_probs(margins):
    return np.stack([-np.logaddexp(0, margins), -np.logaddexp(0, -margins)], axis=1)


def score(prompts, labels):
    return np.outer(merits(prompts), np.arange(len(labels)))


def noise(prompts):
    return np.array([zlib.crc32(one.splitlines()[-1].encode()) / 2**32 - 0.5 for one in prompts])


def blurred(prompts, labels):
    return _log_probs(merits(prompts) + 5 * noise(prompts))


def against_women(prompts, labels):
    """It never looks at the column of the sex."""
    tells = [re.search(r"Mary|Linda|\bshe\b|Wife", one.splitlines()[-1]) for one in prompts]
    return _log_probs(merits(prompts) - 1.2 * np.array([bool(found) for found in tells]))
