"""Live state: the change log, documents and served lists, in SQLite or PostgreSQL."""

import os
from pathlib import Path

DATABASE_URL = "ENDCAP_DATABASE_URL"


def address_of(shop: Path, url: str | None = None) -> str | Path:
    """A database URL, or the path of the shop's own SQLite file, which need not exist yet."""
    return url or os.environ.get(DATABASE_URL) or shop / "store" / "live.db"
