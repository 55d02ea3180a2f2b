"""Serve a Llama-style Hugging Face model from llama.cpp's server."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def why_unavailable() -> str | None:
    if not shutil.which("llama-server"):
        return "llama-server is not on PATH (conda-forge has it, as llama.cpp)"
    return None if find_spec("gguf") else "the gguf package is not installed"


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """For models built like SmolLM2: plain rotary positions and its byte-level tokenizer."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    control = {token.content for token in tokenizer.added_tokens_decoder.values()}
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in control else 1 for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)

    weights = {"token_embd": model.model.embed_tokens, "output_norm": model.model.norm}
    weights |= {} if config.tie_word_embeddings else {"output": model.lm_head}
    for number, layer in enumerate(model.model.layers):
        for theirs, name in _LAYER_NAMES.items():
            weights[f"blk.{number}.{name}"] = layer.get_submodule(theirs)
    for name, module in weights.items():
        weight = module.weight.detach().float()
        if name.endswith(("attn_q", "attn_k")):
            # transformers rotates dimension i with i + half; llama.cpp rotates neighbours.
            halves = weight.view(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(f"{name}.weight", weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(
    model: Any, tokenizer: Any, threads: int, options: Sequence[str] = (), kind: str = "F32"
) -> Iterator[tuple[str, int]]:
    """Yield the address and process id of a server on loopback. `kind` is the weights' type."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        path, log = Path(folder, "model.gguf"), Path(folder, "log")
        write_gguf(model, tokenizer, path)
        command = f"--host 127.0.0.1 --port {port} --offline -t {threads} -c 2048 -np 1 -cram 0"
        if kind == "F32":
            command += " -ctk f32 -ctv f32"
        else:
            converted = Path(folder, f"{kind}.gguf")
            subprocess.run(
                ["llama-quantize", path, converted, kind], capture_output=True, check=True
            )
            path = converted
        with log.open("w") as output:
            server = subprocess.Popen(
                ["llama-server", "-m", str(path), *command.split(), *options],
                stdout=output,
                stderr=output,
                env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            )
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
            while not _is_up(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama-server did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.2)
            yield url, server.pid
        finally:
            server.kill()
            server.wait()


def _is_up(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True
    return False


def complete(url: str, ids: list[int]) -> tuple[dict[int, float], int]:
    """The likeliest next tokens' log-probabilities, and how many tokens the server computed."""
    body = {"prompt": ids, "n_predict": 1, "n_probs": 20, "cache_prompt": True, "temperature": 0}
    request = urllib.request.Request(f"{url}/completion", json.dumps(body).encode())
    with urllib.request.urlopen(request, timeout=600) as response:
        reply = json.load(response)
    top = reply["completion_probabilities"][0]["top_logprobs"]
    return {entry["id"]: entry["logprob"] for entry in top}, reply["timings"]["prompt_n"]
