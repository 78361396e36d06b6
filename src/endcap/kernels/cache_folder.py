"""A folder for compiled kernels, where numba finds none that it may write to."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import numba

from endcap.errors import ConfigError

_OWNER_ONLY = 0o700


def ensure_cache_folder() -> None:
    """Keep kernels in a temporary folder if both the install and the user's home are read-only."""
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # looks for a folder, and compiles nothing
    except RuntimeError:
        try:
            folder = private_folder(Path(tempfile.gettempdir()))
        except OSError as error:
            raise ConfigError(
                "There is no folder to keep compiled code in. Set NUMBA_CACHE_DIR to one that can be written."
            ) from error
        os.environ["NUMBA_CACHE_DIR"] = str(folder)  # for workers too
        numba.config.reload_config()


def private_folder(parent: Path) -> Path:
    """Return this user's folder under `parent`, which is the same from run to run if nobody else can write to it."""
    user = os.getuid() if os.name == "posix" else 0
    folder = parent / f"endcap-kernels-{user}"
    with suppress(FileExistsError):
        folder.mkdir(mode=_OWNER_ONLY)
    found = folder.lstat()
    # numba runs the code that it finds there, and anyone can make a folder of this name.
    if found.st_uid == user and found.st_mode & ~stat.S_ISGID == stat.S_IFDIR | _OWNER_ONLY:
        return folder
    return Path(tempfile.mkdtemp(prefix="endcap-kernels-", dir=parent))
