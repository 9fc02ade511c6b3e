"""Commands for accounts and tokens. They need the database, and no token."""

from pathlib import Path

import click

from syncpoint.cli.common import data_option, needs, service_settings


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
    settings = service_settings(data)
    with needs("server"):
        from syncpoint.access import tokens
        from syncpoint.store.database import Database
        from syncpoint.store.schema import migrate

        settings.make_folders()
        database = Database(settings.database_url)
        migrate(database)
        tokens.add(database, created := tokens.generate(), tokens.Caller(name.strip(), admin))
    click.echo(created)


COMMANDS = (token,)
