"""A loopback HTTP server that answers from a function."""

import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve(answer):
    """`answer(path, body, headers)` gives (status, headers, body). Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self.path, sent, self.headers)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_POST = do_HEAD = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def eventually(find, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def events_named(prefect_url, name, task):
    from prefect.client.orchestration import SyncPrefectClient

    wanted = {"event": {"name": [name]}, "resource": {"id": [f"fairjudge.task.{task}"]}}
    with SyncPrefectClient(prefect_url) as client:
        return client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]


def last_state(prefect_url):
    """Give the type and the name of the latest flow run's state."""
    from prefect.client.orchestration import SyncPrefectClient

    with SyncPrefectClient(prefect_url) as client:
        [run] = client.read_flow_runs(sort="START_TIME_DESC", limit=1)
    return run.state_type.value, run.state_name
