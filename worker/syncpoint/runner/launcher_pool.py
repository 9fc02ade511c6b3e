"""Many variables are read as torch is imported, so each `env` has a launcher of its own."""

from collections.abc import Callable, Mapping
from pathlib import Path

from syncpoint.measure import descendants
from syncpoint.runner.accounts import Account
from syncpoint.runner.devices import Device
from syncpoint.runner.launcher import Launcher, RootLauncher

_Key = frozenset[tuple[str, str]]


class LauncherPool:
    """Owns every child of this process: it ends those that it does not know."""

    def __init__(self, device: Device, python: Path | None, account: Account) -> None:
        self._device, self._python, self._account = device, python, account
        self._launchers: dict[_Key, RootLauncher] = {}
        descendants.adopt_orphans()

    def ready(self, env: Mapping[str, str], check: Callable[[], None]) -> Launcher:
        self._close_all_but({key for key, one in self._launchers.items() if one.process.poll() is None})
        key = frozenset(env.items())
        if key not in self._launchers:
            self._launchers[key] = RootLauncher(self._device, env, self._python, self._account)
        self._launchers[key].wait_until_ready(check)
        return self._launchers[key]

    def keep_only(self, *envs: Mapping[str, str]) -> None:
        """And the one with no variables, which most jobs use."""
        self._close_all_but({frozenset(env.items()) for env in (*envs, {})})

    def close(self) -> None:
        self._close_all_but(set())

    def _close_all_but(self, kept: set[_Key]) -> None:
        if closing := self._launchers.keys() - kept:
            for key in closing:
                self._launchers.pop(key).close()
            # A launcher that was killed leaves its descendants to us.
            descendants.end_children(frozenset(launcher.process.pid for launcher in self._launchers.values()))
