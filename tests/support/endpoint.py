"""A stand-in for an OpenAI-compatible server, on loopback."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.scripted import shouted


class Chat(NamedTuple):
    """A request that has come."""

    path: str
    headers: dict
    body: dict
    time: float

    system = property(lambda self: self.body["messages"][0]["content"])
    history = property(lambda self: [turn["content"] for turn in self.body["messages"][1:-1]])
    source = property(lambda self: self.body["messages"][-1]["content"])


class Response(NamedTuple):
    status: int
    body: object = ""
    headers: tuple = ()


def completion(text, finish="stop"):
    message = {"role": "assistant", "content": text}
    return Response(200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.chats.append(chat := Chat(self.path, headers, body, time.monotonic()))
        answer = self.server.answer(chat)
        status, content, headers = answer if isinstance(answer, Response) else completion(answer)
        is_text = isinstance(content, str)
        with contextlib.suppress(ConnectionError):  # The client may have given up.
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if is_text else "application/json")
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((content if is_text else json.dumps(content)).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in(answer=lambda chat: shouted(chat.source)):
    """Serves what `answer(chat)` gives: a text or a `Response`. `chats` lists what has come."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.chats = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
