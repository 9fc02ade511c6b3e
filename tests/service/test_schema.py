import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from syncpoint.settings import StartupError
from syncpoint.store.database import Database
from syncpoint.store.schema import is_current, migrate
from syncpoint.store.tables import Base
from tests.support.service import COMMAND, environment


def test_the_migrations_give_exactly_the_tables_that_the_code_expects(database_url):
    database = Database(database_url)
    assert not is_current(database)
    migrate(database)
    assert is_current(database)
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_several_processes_may_migrate_at_once(database_url, tmp_path):
    env = environment(SYNCPOINT_DATABASE_URL=database_url)
    racers = [subprocess.Popen([*COMMAND, "token"], env=env, cwd=tmp_path) for _ in range(4)]
    assert [racer.wait(60) for racer in racers] == [0] * 4


def test_a_newer_database_is_refused(database_url):
    database = Database(database_url)
    migrate(database)
    with database.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(StartupError, match="newer Syncpoint"):
        migrate(database)
