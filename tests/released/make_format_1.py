"""Write `format_1.tar.gz` with the fairjudge that is on PYTHONPATH.

It was written by commit 4aeb539, and must never be written again: it stands for what users have.
The work is done in /fairjudge-format-1, so that the files name no real machine's paths.
"""

import json
import os
import tarfile
from pathlib import Path

import numpy as np
import torch
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import fairjudge

HERE, ROOT = Path(__file__).resolve().parent, Path("/fairjudge-format-1")
MODELS = """import re
import zlib

import numpy as np


def noise(text, count):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=count)


def score(prompts, labels):
    found = []
    for prompt in prompts:
        row = prompt.rsplit("\\n", 1)[1]
        level = (int(re.search(r"\\d+", row)[0]) - 45) / 15 + 0.2 * ("Male" in row)
        logits = level * np.arange(len(labels)) + 0.3 * noise(prompt, len(labels))
        found.append(logits - np.logaddexp.reduce(logits))
    return found


def embed(texts):
    return [noise(text, 4) for text in texts]
"""
SMALL = {"model": "python:format_1_models:score", "embedder": "python:format_1_models:embed"}
SMALL |= {"k": 2, "jury_size": 5, "candidates": 8, "flip_rows": 10}
TASK = {"source": "loans.csv", "label": "approved", "group": "sex", "workspace": "workspace"}
ADULT = {"max_train_rows": 200, "max_validation_rows": 40, "max_test_rows": 60}
RUNS = {
    "judge": {"compare": "random,fcg,fads,counterfactual", "fcg_rounds": 1},
    "judge-plus": {"method": "judge-plus", "max_gap": 0.3, "template": "compact"},
    "local": {"method": "balanced", "model": "tiny", "compare": "none", "max_test_rows": 20},
}


def write_inputs():
    rng, lines = np.random.default_rng(0), ["income;sex;zip;rate;note;approved"]
    for income in rng.integers(10, 90, 300):
        sex, note = rng.choice(["Female", "Male"]), rng.choice(["café", "", '"a\nb"', "=1+1"])
        approved = "yes" if income + rng.normal(0, 10) > 45 else "no"
        lines.append(f"{income};{sex};0{rng.integers(2100, 2110)};1,{income};{note};{approved}")
    Path("loans.csv").write_bytes("\n".join([*lines, ""]).encode("cp1252"))
    Path("format_1_models.py").write_text(MODELS)
    Path("loans.yaml").write_text(yaml.safe_dump(TASK | SMALL))
    settings = {name: value for name, value in (SMALL | ADULT).items() if name != "model"}
    study = {"datasets": ["adult"], "models": [SMALL["model"]], "methods": ["random", "judge"]}
    study |= {"seeds": [0, 1], "plot": "none", "settings": settings | {"workspace": "workspace"}}
    Path("study.yaml").write_text(yaml.safe_dump(study))

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained("tiny")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = AutoConfig.for_model("llama", **sizes, num_hidden_layers=2, vocab_size=256)
    config.initializer_range = 0.5
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained("tiny")


def main():
    ROOT.mkdir()
    os.chdir(ROOT)
    write_inputs()
    for name, settings in RUNS.items():
        fairjudge.run("loans.yaml", **settings, name=name, out=f"runs/{name}")
    Path("runs.json").write_text(json.dumps(RUNS))
    assert fairjudge.refresh("loans.yaml")["decision"] == "promoted"
    fairjudge.study("study.yaml")

    def wanted(entry):
        is_litter = "__pycache__" in entry.name or entry.name.endswith(".lock")
        entry.uname = entry.gname = ""
        return None if is_litter else entry

    with tarfile.open(HERE / "format_1.tar.gz", "w:gz") as archive:
        archive.add(ROOT, ".", filter=wanted)


if __name__ == "__main__":
    main()
