"""Small wheels, and a package index that serves them. The benchmarks use this too."""

import base64
import contextlib
import functools
import http.server
import threading
import zipfile


def wheel(folder, name, version, code="", requires=()):
    """Writes a package of one module, which has its `__version__`."""
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{name}.py": f"__version__ = {version!r}\n{code}",
        f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {one}" for one in requires), ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(file := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return file


class Index:
    def __init__(self, folder, port):
        self.folder, self.address = folder, f"127.0.0.1:{port}/simple"

    def add(self, name, *arguments, **options):
        return wheel(self.folder / "simple" / name.replace("_", "-"), name, *arguments, **options)


@contextlib.contextmanager
def index(folder, login=None):
    """With `login`, as USER:PASSWORD, it refuses every request without that."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if (
                login
                and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}"
            ):
                return self.send_error(401)
            return super().send_head()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Index(folder, server.server_port)
        finally:
            server.shutdown()
