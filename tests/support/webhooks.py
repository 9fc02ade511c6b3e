"""A server that keeps the notifications that it is sent."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def receiver():
    """/flaky refuses its first message, and /stuck answers none."""
    received, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            is_first = not any(path == self.path for path, _, _ in received)
            received.append((self.path, dict(self.headers), body))
            if self.path == "/stuck":
                released.wait()
            self.send_response(503 if self.path == "/flaky" and is_first else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        listener.url = f"http://127.0.0.1:{listener.server_port}"
        listener.at = lambda path: [(headers, body) for one, headers, body in received if one == path]
        yield listener
        released.set()
        listener.shutdown()
