"""An OpenAI-compatible server on loopback that says what a test tells it to.

    with ScriptedServer(lambda call: "\\boxed{4}") as server:
        cli("probe", bank, "--base-url", server.url, "--model", server.model)

The script gets a `Call` and returns the reply's text, a `completion(...)`, an `error(...)`, a `Raw` response, bytes to
send in place of HTTP, `HANG` or `DROP`. It runs in the request's own thread, so it may sleep or wait.
"""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()
"""Never answer."""
DROP = object()
"""Close the connection without an answer."""


@dataclass
class Call:
    number: int
    """Counts this server's chat requests from 0."""
    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Raw:
    status: int
    text: str
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", tokens=None, prompt_tokens=10, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    tokens = len((content or "").split()) if tokens is None else tokens
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
    return Raw(200, json.dumps({"choices": [{**choice, "finish_reason": finish_reason}], "usage": usage}))


def error(status, message="scripted fault", headers=None, **fields):
    return Raw(status, json.dumps({"error": {"message": message, **fields}}), headers or {})


class ScriptedServer:
    def __init__(self, script, *, model="scripted", key=None, latency=0.0, max_model_len=None, port=0, weights=None):
        self.script, self.model, self.key, self.latency, self.max_model_len = script, model, key, latency, max_model_len
        self.calls, self.weights = [], weights
        self.most_in_flight = 0
        self.frozen = False
        """While true, nothing is answered, not even the list of models."""
        self._in_flight = 0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._connections = set()
        self._http = _Server(("127.0.0.1", port), _Handler)
        self._http.owner = self
        self.port = self._http.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Die as a killed process does: open connections break, and new ones are refused."""
        self._stopped.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _respond(self, path, headers, body):
        if self.frozen:
            return HANG
        if self.key and headers.get("authorization") != f"Bearer {self.key}":
            return error(401, f"Incorrect key: {headers.get('authorization')}")
        if path == "/v1/models":
            return Raw(
                200,
                json.dumps({"data": [{"id": self.model, "max_model_len": self.max_model_len, "root": self.weights}]}),
            )
        if path != "/v1/chat/completions":
            return Raw(404, '{"detail": "Not Found"}')
        with self._lock:
            call = Call(len(self.calls), json.loads(body), headers)
            self.calls.append(call)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            time.sleep(self.latency)
            response = self.script(call)
            return completion(response) if isinstance(response, str) else response
        finally:
            with self._lock:
                self._in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner._connections.add(self.connection)
        with suppress(OSError):  # the client went away
            super().handle()
        self.server.owner._connections.discard(self.connection)

    def do_POST(self):
        owner = self.server.owner
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = owner._respond(self.path, headers, body) if len(body) == length else DROP
        if response is HANG:
            owner._stopped.wait()
        if isinstance(response, bytes):
            self.wfile.write(response)
        if not isinstance(response, Raw) or owner._stopped.is_set():
            self.close_connection = True
            return
        payload = response.text.encode()
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST

    def log_message(self, *_):
        pass
