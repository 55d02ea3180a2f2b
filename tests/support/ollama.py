"""A real Ollama on loopback, serving a model built like SmolLM2."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from benchmarks.support.llama_cpp import write_gguf
from fairjudge.connectors.orchestration.processes import answers
from tests.support.server import eventually


def is_installed():
    return bool(shutil.which("ollama"))


@contextmanager
def serving(hub_name, name, folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    weights = AutoModelForCausalLM.from_pretrained(hub_name, dtype="float32")
    write_gguf(weights, AutoTokenizer.from_pretrained(hub_name), folder / "model.gguf")
    (folder / "Modelfile").write_text("FROM ./model.gguf\nPARAMETER num_thread 1\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    options = {"env": environment, "cwd": folder, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], stdout=subprocess.DEVNULL, **options) as server:
        try:
            eventually(lambda: answers(f"http://{host}/api/version"))
            subprocess.run(["ollama", "create", name], check=True, **options)
            yield f"http://{host}"
        finally:
            server.terminate()
