"""How much memory this process may have, so that a job too large for it is refused and not killed."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from endcap.errors import ConfigError, Remedy, at_a_terminal

GB = 2**30
OVERRIDE = "ENDCAP_MEMORY_GB"

_SMALL = GB  # estimates are too rough to refuse anything less
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup v2 and v1


def capacity() -> float:
    """In bytes, counting what the process holds already."""
    import psutil

    if stated := os.environ.get(OVERRIDE):
        with suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * GB
        raise ConfigError(f"{OVERRIDE} is {stated!r}. Give a number of gigabytes, such as 16.")
    own = psutil.Process().memory_info()
    held = own.rss - getattr(own, "shared", 0)  # mapped files count as available already
    return min([psutil.virtual_memory().available + held, *container_limits()])


def container_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of this process's control group, and of each one above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such level in this container, or "max"
                    yield int(
                        (root / "sys/fs/cgroup" / controller / level / _LIMIT_FILES[controller]).read_text()
                    )


def release_freed(cycles: bool = False) -> None:
    """Hand freed memory back to the system. glibc keeps it for small arrays, and maps more for large ones."""
    if cycles:
        gc.collect()
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def require(needed: float, job: str, remedy: str | Remedy) -> None:
    if needed > _SMALL and needed > (room := capacity()):
        raise ConfigError(
            f"{job} needs about {needed / GB:.1f} GB of memory, and this process can have {room / GB:.1f} GB.",
            remedy,
            at_a_terminal(f"To try anyway, set {OVERRIDE}={needed / GB + 1:.0f}."),
        )
