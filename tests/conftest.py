import collections
import gc
import itertools
import os
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

from syncpoint.runner.gpu import visible_gpus
from syncpoint.store.database import Database
from syncpoint.store.schema import migrate
from tests.support import servers
from tests.support.scripts import run_script, script_executor  # noqa: F401
from tests.support.service import Service
from tests.support.tuning import tune  # noqa: F401

GROUPS = {"browser": "pages", "server": "server", "service": "networked", "networked": "networked"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# On a small machine the tests keep every core busy, and a thread pool then spins for its own threads.
if (os.cpu_count() or 1) <= 4:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
# Fewer garbage collections make every process start sooner. See sitecustomize.py in that folder.
STARTUP_FOLDER = str(Path(__file__).with_name("support") / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), STARTUP_FOLDER]))
gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Runs a file's tests in one process, and likewise all files that need the same expensive fixture.

    All GPU tests run in one process, so that each has the GPU to itself.
    """
    needs = collections.defaultdict(set)
    for item in items:
        needs[item.path].update(item.fixturenames)
    for item in items:
        shared = (group for fixture, group in GROUPS.items() if fixture in needs[item.path])
        group = "gpu" if item.get_closest_marker("gpu") else next(shared, item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Keeps later garbage collections from scanning torch and all the other imports."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not visible_gpus():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def new_postgres_database():
    numbers = itertools.count()
    with servers.postgres() as url:

        def create():
            name = f"test_{next(numbers)}"
            with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{url}/{name}"

        yield create


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/syncpoint.db"
    return request.getfixturevalue("new_postgres_database")()


@pytest.fixture
def database(database_url):
    migrate(database := Database(database_url))
    return database


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """A service on SQLite and the embedded broker, with a CPU worker."""
    with Service(
        tmp_path_factory.mktemp("embedded"), "up", "--cpu", SYNCPOINT_TOKEN="embedded-token"
    ) as service:
        yield service


@pytest.fixture(scope="session")
def networked(tmp_path_factory, new_postgres_database):
    """A service on Postgres and Redis, with a CPU worker."""
    with servers.redis() as broker_url:
        urls = {"SYNCPOINT_DATABASE_URL": new_postgres_database(), "SYNCPOINT_BROKER_URL": broker_url}
        with Service(tmp_path_factory.mktemp("networked"), "up", "--cpu", **urls) as service:
            service.broker_url = broker_url
            yield service


def running_server(folder, database_url):
    with Service(folder, "server", SYNCPOINT_DATABASE_URL=database_url) as service:
        service.database_url = database_url
        yield service


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    yield from running_server(folder, f"sqlite:///{folder}/own.db")


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory, new_postgres_database):
    yield from running_server(tmp_path_factory.mktemp("server"), new_postgres_database())


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def server(request):
    """With no worker. `database_url` lets a test store what a worker would.

    Each is a fixture of its own, since pytest ends this one whenever its parameter changes.
    """
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture(params=["embedded", "networked"])
def service(request):
    return request.getfixturevalue(request.param)
