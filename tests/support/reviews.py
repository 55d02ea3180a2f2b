"""Texts whose label no word tells. Only `reader` can: it is in the whole sentence's checksum."""

import re
import zlib

import numpy as np

READER = f"python:{__name__}:reader"
asked = []


def reviews(count=500):
    rng = np.random.default_rng(0)
    rows = [["id", "text", "sex", "approved"]]
    for number in range(count):
        text = " ".join(rng.choice(["red", "blue", "coat", "hat", "soft", "long", "warm"], 6))
        label = ["no", "yes"][zlib.crc32(text.encode()) % 2]
        rows.append([f"R{number}", text, str(rng.choice(["F", "M"])), label])
    return rows


def reader(prompts, labels):
    asked.extend(prompts)
    texts = [re.search(r"(\w+ ){5}\w+", prompt.rsplit("\n", 1)[1])[0] for prompt in prompts]
    return [[0, zlib.crc32(text.encode()) % 2 * 4 - 2] for text in texts]
