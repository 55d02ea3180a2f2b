"""A model server, written from the documentation of vLLM, Ollama and OpenAI."""

import json
import threading
import time

PLAIN = {" 0": -2.0, " 1": -0.5, " the": -6.0}


class Mock:
    def __init__(self, kind="vllm", top=lambda prompt: PLAIN, fault=lambda number: None):
        self.kind, self.top, self.fault = kind, top, fault
        self.posts, self.keys, self.busy, self.busiest = [], set(), 0, 0
        self.lock, self.pages = threading.Lock(), {}

    def __call__(self, path, body, headers):
        self.keys.add(headers["Authorization"])
        if not body:
            pages = {"/v1/models": {"data": [{"id": "m", "owned_by": self.kind}]}}
            pages |= {"/api/version": {"version": "0.33"}} if self.kind == "ollama" else {}
            pages |= self.pages
            return (200, {}, json.dumps(pages[path]).encode()) if path in pages else (404, {}, b"")
        with self.lock:
            self.posts.append((path, request := json.loads(body)))
            number, self.busy = len(self.posts), self.busy + 1
            self.busiest = max(self.busiest, self.busy)
        time.sleep(0.002)
        with self.lock:
            self.busy -= 1
        status, extra, reply = self.fault(number) or (200, {}, self.reply(path, request))
        return status, extra, json.dumps(reply).encode()

    def reply(self, path, request):
        top = self.top(request.get("prompt") or request["messages"][0]["content"])
        listed = [{"top_logprobs": [{"token": t, "logprob": p} for t, p in top.items()]}]
        if path.startswith("/api/"):
            return {"logprobs": listed}
        shape = {"content": listed} if "chat" in path else {"top_logprobs": [top]}
        usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}}
        return {"choices": [{"logprobs": shape}], "usage": usage}
