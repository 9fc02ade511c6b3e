"""A local stand-in for the parts of GitHub's REST API that hold a pull request's comments."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

THREAD = "/repos/team/repo/issues/7/comments"
BOT = {"type": "Bot", "login": "github-actions[bot]"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != THREAD:
            return self._answer(403, {"message": "Resource not accessible by integration"})
        query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
        size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
        following = f'<{self.server.url}{THREAD}?per_page={size}&page={page + 1}>; rel="next"'
        has_more = page * size < len(self.server.comments)
        return self._answer(
            200, self.server.comments[(page - 1) * size : page * size], following if has_more else ""
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if self.headers["Authorization"] != "Bearer writer":
            return self._answer(403, {"message": "Resource not accessible by integration"})
        if len(body) > 65_536:
            return self._answer(422, {"message": "Body is too long (maximum is 65536 characters)"})
        comments = self.server.comments
        if (self.command, self.path) == ("POST", THREAD):
            comments.append({"id": len(comments), "body": body, "user": BOT})
            return self._answer(201, comments[-1])
        assert self.command == "PATCH"
        edited = comments[int(self.path.removeprefix("/repos/team/repo/issues/comments/"))]
        edited["body"] = body
        return self._answer(200, edited)

    do_PATCH = do_POST

    def _answer(self, status, document, link=""):
        self.send_response(status)
        self.send_header("Link", link)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in():
    """It has `comments`, and the `variables` of a workflow for pull request 7 whose token may write."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.comments = f"http://127.0.0.1:{server.server_port}", []
        server.variables = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": server.url,
            "GITHUB_REPOSITORY": "team/repo",
            "GITHUB_REF": "refs/pull/7/merge",
            "GITHUB_HEAD_REF": "topic",
            "GITHUB_TOKEN": "writer",
        }
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
