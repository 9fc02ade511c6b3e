"""`rediss://`, against a Redis whose certificate comes from a private CA."""

import subprocess
import sys

import pytest

from syncpoint.jobs.broker import RUN_JOB, Broker
from syncpoint.settings import StartupError
from tests.support import servers
from tests.support.service import Program

# A worker's Celery side, without the seconds that its torch takes.
LISTENER = """
import logging, signal, sys
from syncpoint.jobs.broker import Broker
from syncpoint.runner.celery_app import consuming
from syncpoint.jobs.workers import WorkerInfo

# A test run that a script starts in the background passes on an ignored SIGINT.
signal.signal(signal.SIGINT, signal.SIG_DFL)
logging.basicConfig()
with consuming(Broker(sys.argv[1]), WorkerInfo("w", "GPU", id="test"), print, sys.stdout.flush):
    signal.pause()
"""


def certify(folder, name, *options):
    """The paths of a new certificate and its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    command = [servers.require("openssl", "openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return files


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """For the URLs below: a Redis with its own name in its certificate, one with another's, and two CAs."""
    folder = tmp_path_factory.mktemp("certificates")
    ca, other_ca = (certify(folder, name, "-addext", "keyUsage=keyCertSign") for name in ("ca", "other-ca"))
    signed = ["-CA", ca[0], "-CAkey", ca[1], "-addext", "basicConstraints=CA:FALSE", "-addext"]
    with (
        servers.Redis(certificate=certify(folder, "a", *signed, "subjectAltName=IP:127.0.0.1")) as redis,
        servers.Redis(certificate=certify(folder, "b", *signed, "subjectAltName=DNS:b.invalid")) as misnamed,
    ):
        yield {
            "redis": redis.url,
            "misnamed": misnamed.url,
            "ca": ca[0],
            "other_ca": other_ca[0],
            "key": ca[1],
        }


@pytest.mark.parametrize(
    "url",
    [
        "{redis}/0?ssl_ca_certs={ca}",
        "{redis}/0?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}",
        "{misnamed}/0?ssl_ca_certs={ca}&ssl_check_hostname=false",
    ],
)
def test_a_trusted_certificate_is_accepted(names, url, caplog):
    (broker := Broker(url.format(**names))).open()
    assert broker.is_answering() and not caplog.text


def test_the_systems_certificates_are_trusted(names, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(names["ca"]))
    assert Broker(names["redis"]).is_answering()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{redis}/0", "unable to get local issuer"),
        ("{redis}/0?ssl_ca_certs={other_ca}", "unable to get local issuer"),
        ("{redis}/0?ssl_cert_reqs=required", "unable to get local issuer"),
        ("{redis}/0?ssl_cert_reqs=optional", "unable to get local issuer"),
        ("{misnamed}/0?ssl_ca_certs={ca}", "mismatch"),
    ],
)
def test_any_other_is_refused_and_the_log_says_why(names, url, cause, caplog):
    (broker := Broker(url.format(**names).replace("//", "//:hunter2@", 1))).open()
    assert not broker.is_answering()
    assert cause in caplog.text and "ssl_ca_certs=" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize("spelling", ["none", "CERT_NONE"])
def test_a_url_may_turn_the_check_off_and_the_log_says_so(names, spelling, caplog):
    assert Broker(f"{names['misnamed']}/0?ssl_cert_reqs={spelling}").is_answering()
    assert "certificate is not checked" in caplog.text


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("ssl_cert_reqs=yes", "ssl_cert_reqs should be required or none, but it is 'yes'"),
        ("ssl_ca_certs={ca}.absent", "ca.pem.absent, which cannot be read.*No such file"),
        ("ssl_ca_certs={key}", "ca.key, which cannot be read as certificates"),
    ],
)
def test_a_mistake_in_the_url_stops_the_start(names, query, problem):
    with pytest.raises(StartupError, match=problem):
        Broker(f"{names['redis']}/0?{query.format(**names)}")


@pytest.mark.parametrize("mark", "/?#;")
def test_a_password_that_breaks_the_url_is_pointed_out_but_not_shown(mark):
    with pytest.raises(StartupError, match="Percent-encode") as raised:
        Broker(f"rediss://:hunter{mark}2@127.0.0.1:1/0")
    assert "hunter" not in str(raised.value)


def test_a_message_reaches_only_the_listener_that_trusts_the_broker(names, tmp_path):
    trusting = "{redis}/1?ssl_ca_certs={ca}".format(**names)
    with (
        Program(tmp_path, "-c", LISTENER, f"{names['redis']}/1", command=[sys.executable, "-u"]) as doubter,
        Program(tmp_path, "-c", LISTENER, trusting, command=[sys.executable, "-u"]) as listener,
    ):
        assert Broker(trusting).send("test", RUN_JOB, "the-job")
        listener.wait_for_log("the-job")
        doubter.wait_for_log("certificate verify failed")
        assert "the-job" not in doubter.log()
