import logging
from types import SimpleNamespace

import pytest

from syncpoint.cli import logs
from syncpoint.store import network_folders


def logged(monkeypatch, *entries):
    """Takes each entry's second, level and message."""
    repeats, lines = logs.RepeatFilter(), []
    for second, level, message in entries:
        monkeypatch.setattr(logs, "time", SimpleNamespace(monotonic=lambda second=second: second))
        record = logging.LogRecord("syncpoint", level, "", 0, "%s", (message,), None)
        lines += [(second, record.getMessage())] if repeats.filter(record) else []
    return lines


def test_a_day_of_one_warning_each_second_takes_few_lines_and_each_is_counted(monkeypatch):
    lines = logged(monkeypatch, *((second, logging.WARNING, "100% full") for second in range(86_400)))
    assert lines[:3] == [
        (0, "100% full"),
        (60, "100% full (and 59 more since it was last logged)"),
        (180, "100% full (and 119 more since it was last logged)"),
    ]
    assert len(lines) == 29


def test_other_warnings_a_faults_return_and_ordinary_lines_show_at_once(monkeypatch):
    entries = [
        (0, logging.WARNING, "a"),
        (1, logging.ERROR, "b"),
        (2, logging.INFO, "c"),
        (3, logging.INFO, "c"),
    ]
    entries.append((100, logging.WARNING, "a"))
    assert logged(monkeypatch, *entries) == [(second, message) for second, _, message in entries]


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("home/data", "nfs4"),
        ("home/local/data", None),
        ("homely", None),
        ("link", "nfs4"),
        ("bucket", "fuse.s3fs"),
    ],
)
def test_a_folder_is_judged_by_the_mount_that_it_really_lies_on(tmp_path, monkeypatch, caplog, folder, kind):
    mounts = [
        ("", "ext4"),
        ("home", "autofs"),
        ("home", "nfs4"),
        ("home/local", "xfs"),
        ("bucket", "fuse.s3fs"),
    ]
    listed = [SimpleNamespace(mountpoint=str(tmp_path / place), fstype=name) for place, name in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    (tmp_path / "link").symlink_to(tmp_path / "home")
    network_folders.warn_of([tmp_path / folder])
    assert [record.args[1] for record in caplog.records] == ([kind] if kind else [])
