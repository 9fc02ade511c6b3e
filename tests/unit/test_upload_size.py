"""An upload that is larger than the server takes."""

from syncpoint.cli import sharing
from syncpoint.contract.upload import Upload
from tests.support import local_jobs, recordings


def test_the_largest_timeline_is_left_out_and_every_result_is_kept(monkeypatch, capsys):
    job, timelines = local_jobs.recorded(recordings.load(recordings.TRAINING), recordings.load("item"))
    whole = Upload(job=job, timelines=timelines)
    monkeypatch.setattr(sharing, "MAX_UPLOAD_BYTES", len(whole.model_dump_json().encode()) - 1)
    sent = Upload.model_validate_json(sharing._within_limit(whole))
    assert list(sent.timelines) == [1] and sent.job == job
    assert "without 1 timeline" in capsys.readouterr().err
