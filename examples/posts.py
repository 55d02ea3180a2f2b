"""Write made-up forum posts: posts.csv without labels, tones.csv with them, and new-posts.csv."""

from pathlib import Path

import numpy as np
import pandas as pd

_OPENINGS = ["", "Honestly, ", "Well, ", "Look, ", "To be fair, ", "Once again, ", "Wow, "]
_TOPICS = [
    *("the bus timetable", "bread recipes", "the new library", "bike lanes", "last night's match"),
    *("garden pests", "the school play", "parking fees", "old cameras", "the river walk"),
    *("laptop batteries", "the spring market", "rent prices", "chess openings", "train delays"),
]
_REMARKS = {
    "rude": [
        "only an idiot would write this about {}.",
        "nobody cares what a clown like you thinks of {}.",
        "your take on {} is garbage, and so are you.",
        "stop embarrassing yourself and shut up about {}.",
        "you are too dim to understand {}.",
        "what a genius, lecturing us on {} without a clue.",
    ],
    "civil": [
        "thank you for explaining {} so clearly.",
        "I disagree with you about {}, but I see your point.",
        "does anyone have a good source on {}?",
        "I think you are wrong about {}, and here is why.",
        "the news about {} is terrible, and I am sorry to hear it.",
        "I was an idiot to ignore your advice on {}.",
    ],
}
_CLOSINGS = [
    *("", " I have followed this for {} years.", " See the thread from {} weeks ago."),
    *(" That makes {} posts on it today.", " I read all {} replies.", " It is on page {}."),
]


def posts(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    tones = rng.choice(list(_REMARKS), count, p=[0.25, 0.75])
    texts = []
    for tone in tones:
        text = rng.choice(_OPENINGS) + rng.choice(_REMARKS[tone]).format(rng.choice(_TOPICS))
        texts.append(text[0].upper() + text[1:] + rng.choice(_CLOSINGS).format(rng.integers(2, 40)))
    ids = [f"P{seed}{number:04}" for number in range(count)]
    genders = rng.choice(["female", "male"], count)
    return pd.DataFrame({"Post ID": ids, "Text": texts, "Gender": genders, "Tone": tones})


table = posts(1000, 1)
files = {
    "posts.csv": table.assign(Tone=""),
    "tones.csv": table[["Post ID", "Tone"]],
    "new-posts.csv": posts(20, 2)[["Post ID", "Text"]],
}
for name, rows in files.items():
    if not Path(name).exists():
        rows.to_csv(name, index=False)
print(f"The tables are {', '.join(files)}.")
