import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from source_trees import tree

import sagkit


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """A loopback chat server. It gives its `answers` in turn, and then repeats the last.

    An answer is code, None for a reply that was cut off, or a function from the user's message to either.
    """
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply({"data": [{"id": "coder"}]})

        def do_POST(self):
            httpd.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            httpd.asked.append(message := body["messages"][-1]["content"])
            answer = httpd.answers.pop(0) if httpd.answers[1:] else httpd.answers[0]
            code = answer(message) if callable(answer) else answer
            reply = {"content": f"Here it is:\n```\n{code}\n```"}
            self.reply({"choices": [{"message": reply, "finish_reason": "length" if code is None else "stop"}]})

        def log_message(self, *_):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.answers, httpd.asked, httpd.bodies, httpd.url = [], [], [], f"http://127.0.0.1:{httpd.server_port}"
    threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.fixture
def translate(replay, tmp_path, needs):
    def run(files, *answers, pair="cpp:python", max_tokens=4096, **options):
        needs(*["bwrap", *pair.split(":")] * options.get("verify", False))
        replay.answers[:], server = answers, sagkit.Server(url=replay.url, max_tokens=max_tokens)
        return sagkit.translate(server, tree(tmp_path / "src", files), tmp_path / "out", pair=pair, **options)

    return run
