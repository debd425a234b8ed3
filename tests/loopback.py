"""Running a test's HTTP server on loopback, and a chat server whose replies the test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def running(httpd):
    """Serves from a thread, and sets `httpd.url`."""
    with httpd:
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield httpd
        finally:
            httpd.shutdown()


def serving(handler):
    return running(ThreadingHTTPServer(("127.0.0.1", 0), handler))


def chat_server(answer, model="coder"):
    """`answer` maps a request's body to the reply's text, or to None for a reply that was cut off."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply({"data": [{"id": model}]})

        def do_POST(self):
            text = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            ending = "length" if text is None else "stop"
            self.reply({"choices": [{"message": {"content": text or "```\ndef"}, "finish_reason": ending}]})

        def log_message(self, *_):
            pass

    return serving(Handler)
