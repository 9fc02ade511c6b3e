"""Commands that run the service."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from syncpoint.cli.common import data_option, device_options, needs, python_option
from syncpoint.settings import DEFAULT_PORT, Settings

if TYPE_CHECKING:
    from syncpoint.server.serving import Server

_host = click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
_port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="N",
    help="Port; 0 picks a free one. [default: 8000]",
)


@click.command()
@_port
@_host
@data_option
@click.option("--cpu", is_flag=True, help="Start one CPU worker even if there are GPUs.")
@python_option
def up(port: int, host: str, data: Path | None, cpu: bool, python: Path | None) -> None:
    """Start the server and a worker for each GPU."""
    settings = _prepare(data)
    with needs("server,worker"):
        from syncpoint.runner.pool import running_workers
        from syncpoint.server.serving import Server

        started = Server(settings, host, port)
        with running_workers(settings, cpu, python):
            _serve(started)


@click.command()
@_port
@_host
@data_option
def server(port: int, host: str, data: Path | None) -> None:
    """Migrate the database and serve the pages and the API."""
    settings = _prepare(data)
    with needs("server"):
        from syncpoint.server.serving import Server

        _serve(Server(settings, host, port))


@click.command()
@device_options
@python_option
@data_option
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
def worker(gpu: int | None, cpu: bool, python: Path | None, data: Path | None, stop_with_stdin: bool) -> None:
    """Take jobs and measure them on one device."""
    settings = _prepare(data)
    with needs("worker"):
        from syncpoint.runner import devices
        from syncpoint.runner.worker import Worker

        Worker(settings, devices.choose(gpu, cpu), python).run(stop_with_stdin)


@click.command()
@data_option
@click.option(
    "--name", default="admin", show_default=True, help="Who holds it, as jobs and comments will say."
)
@click.option(
    "--admin/--no-admin", default=True, help="Whether it may change settings and webhooks. [default: admin]"
)
def token(data: Path | None, name: str, admin: bool) -> None:
    """Print a new token. Run it where the server runs."""
    if not (name.strip() and name.isprintable()):
        raise click.BadParameter("should be one line of text", param_hint="--name")
    settings = _prepare(data)
    with needs("server"):
        from syncpoint.access import tokens
        from syncpoint.store.database import Database
        from syncpoint.store.schema import migrate

        settings.make_folders()
        database = Database(settings.database_url)
        migrate(database)
        tokens.add(database, created := tokens.generate(), tokens.Caller(name.strip(), admin))
    click.echo(created)


def _prepare(data: Path | None) -> Settings:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("syncpoint").setLevel(logging.INFO)
    return Settings.from_environment(data)


def _serve(started: "Server") -> None:
    click.echo(f"\nSyncpoint is running. Log in at:\n\n    {started.login_url}\n")
    if started.token:
        click.echo(
            f"For the command line, set SYNCPOINT_URL={started.url} and SYNCPOINT_TOKEN to that token."
        )
    else:
        click.echo("If you have no token, `syncpoint token` makes one.")
    click.echo("Press Ctrl-C to stop.\n")
    started.serve()
    click.echo("Stopping…")
