"""A real Jupyter kernel to run cells in."""

import os

from jupyter_client.manager import KernelManager


class Kernel:
    """A Jupyter kernel, which is reached through sockets in a folder."""

    def __init__(self, folder):
        self._folder = folder
        self._manager = KernelManager(
            transport="ipc", ip=str(folder / "kernel"), connection_file=str(folder / "kernel.json")
        )

    def __enter__(self):
        self._manager.start_kernel(cwd=self._folder, env=os.environ | {"IPYTHONDIR": str(self._folder)})
        self._client = self._manager.blocking_client()
        self._client.start_channels()
        self._client.wait_for_ready(timeout=120)
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def run(self, code, interrupt_on=None):
        """Returns the cell's `number`, what it `printed`, its `value` by media type, and any `traceback`."""
        cell = {"printed": "", "value": {}, "traceback": ""}

        def keep(message):
            content = message["content"]
            cell["printed"] += content.get("text", "")
            cell["value"] |= content.get("data", {})
            cell["traceback"] += "\n".join(content.get("traceback", []))
            if interrupt_on and interrupt_on in content.get("text", ""):
                self._manager.interrupt_kernel()

        reply = self._client.execute_interactive(code, output_hook=keep, timeout=300, stop_on_error=False)
        return cell | {"number": reply["content"]["execution_count"]}

    def value(self, expression):
        cell = self.run(expression)
        assert not cell["traceback"], cell["traceback"]
        return cell["value"]["text/plain"]
