from tests.support import fuzzing
from tests.support.service import Service


def test_schemathesis_finds_no_server_error_and_no_answer_that_the_reference_denies(
    new_postgres_database, tmp_path
):
    """On Postgres, which refuses more values than SQLite. `benchmarks.fuzz` goes deeper, and on both."""
    url = new_postgres_database()
    with Service(tmp_path, "server", SYNCPOINT_DATABASE_URL=url) as server:
        done = fuzzing.run(server, url, "--phases=fuzzing", "--max-examples=4", "--seed=1")
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in server.log()
