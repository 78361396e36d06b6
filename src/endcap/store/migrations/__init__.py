"""Alembic migrations, which a store runs as it opens."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from endcap.errors import ConfigError
from endcap.store.schema import REVISION

VERSION_TABLE = "endcap_version"


def is_current(connection: Connection) -> bool:
    """Asked without Alembic, which takes a third of a second to import."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == REVISION


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise ConfigError(f"The store was written by a newer endcap ({error}). Upgrade endcap.") from None
