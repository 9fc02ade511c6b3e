"""Keeps the fork servers of one device.

torch reads many variables as it is imported, so each Python and `env` has a root server, which may outlive
jobs. Further servers form a chain below it, each forked from the one before and adding one `Preload`:

    root (torch) -> a benchmark file's leading imports -> both sides' other imports -> (none)

The last one adds nothing. It exists because two processes at once need two servers, so that what each
leaves running can be ended separately. The chain lasts one job at most, so the next job sees an upgraded
library.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from syncpoint.measure import descendants
from syncpoint.protocol.device import Device
from syncpoint.protocol.requests import Preload
from syncpoint.runner.accounts import Account
from syncpoint.runner.process.runtime import Runtime
from syncpoint.runner.process.server import ForkServer, ForkServerError, RootServer, variables

# Servers of cached environments that are kept between jobs: a comparison's two. Each holds a few hundred MB.
_MOST_KEPT = 2


class _Chain:
    def __init__(self, runtime: Runtime, root: RootServer) -> None:
        self.runtime, self.root = runtime, root
        # None stands for a preload that failed, so that it is not tried again.
        self._links: list[tuple[Preload, ForkServer | None]] = []

    def server(self, preloads: Sequence[Preload], check: Callable[[], None], seconds: float) -> ForkServer:
        server: ForkServer = self.root
        server.wait_until_ready(check)
        for depth, preload in enumerate(preloads):
            if depth == len(self._links) or self._links[depth][0] != preload:
                self.shorten(depth)
                self._extend(server, preload, check, seconds)
            server = self._links[depth][1] or server
        return server

    def shorten(self, depth: int) -> None:
        while len(self._links) > depth:
            if server := self._links.pop()[1]:
                server.close()

    def _extend(
        self, parent: ForkServer, preload: Preload, check: Callable[[], None], seconds: float
    ) -> None:
        self._links.append((preload, server := parent.fork_server(preload)))
        if not preload.imports:
            server.wait_until_ready(check)
            return
        try:
            server.wait_until_ready(check, seconds)
        except ForkServerError:
            # Each process then imports for itself, and reports any error at its line.
            server.close()
            self._links[-1] = (preload, None)


class ForkServerPool:
    """Owns every child of this process, and kills any that it did not start."""

    def __init__(self, device: Device, python: Path | None, account: Account) -> None:
        self._device, self._python, self._account = device, python, account
        self._chains: list[_Chain] = []
        descendants.adopt_orphans()

    @property
    def python(self) -> Path:
        """Returns the Python that measures, where a tree has no environment of its own."""
        return self._python or Path(sys.executable)

    def variables(self, runtime: Runtime) -> dict[str, str]:
        return variables(self._device, runtime, self._python, self._account)

    def start(self, runtimes: Sequence[Runtime]) -> None:
        """Starts the root servers that are missing, and waits for none."""
        self._close([chain for chain in self._chains if chain.root.process.poll() is not None])
        for runtime in runtimes:
            self._chain(runtime)

    def get(
        self,
        runtimes: Sequence[Runtime],
        preloads: Sequence[Preload],
        check: Callable[[], None],
        seconds: float,
    ) -> list[ForkServer]:
        """Returns a separate server for each of `runtimes`. A preload is skipped if it outlasts `seconds`."""
        self.start(runtimes)
        wanted = [preload for preload in preloads if preload.imports]
        return [
            self._chain(runtime).server(
                wanted + [Preload()] * runtimes[:index].count(runtime), check, seconds
            )
            for index, runtime in enumerate(runtimes)
        ]

    def keep_only(self, *runtimes: Runtime) -> None:
        """Closes the servers of other `env`s, except the empty one, which most jobs use."""
        self._close([chain for chain in self._chains if chain.runtime.env and chain.runtime not in runtimes])

    def end_job(self) -> None:
        self.keep_only()
        of_trees = {chain: one for chain in self._chains if (one := chain.runtime.interpreter)}
        kept = [chain for chain, interpreter in of_trees.items() if interpreter.is_cached][-_MOST_KEPT:]
        self._close([chain for chain in of_trees if chain not in kept])
        for chain in self._chains:
            chain.shorten(0)

    def close(self) -> None:
        self._close(list(self._chains))

    def root_pids(self) -> set[int]:
        return {chain.root.process.pid for chain in self._chains}

    def end_strays(self) -> None:
        """A server or an installer that was killed leaves its descendants to this process."""
        descendants.end_children(spare=self.root_pids())

    def _chain(self, runtime: Runtime) -> _Chain:
        """Also keeps the chains in the order of their last use."""
        chain = next((chain for chain in self._chains if chain.runtime == runtime), None)
        chain = chain or _Chain(runtime, RootServer(self._device, runtime, self._python, self._account))
        self._chains = [*(other for other in self._chains if other is not chain), chain]
        return chain

    def _close(self, chains: list[_Chain]) -> None:
        for chain in chains:
            self._chains.remove(chain)
            chain.shorten(0)
            chain.root.close()
        if chains:
            self.end_strays()
