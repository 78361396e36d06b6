"""Hidden folders in which a backup or a restore is put together. They hold keys and people, so none may be left.

A draft's maker holds a lock in it, which dies with them. So any later command can tell a draft that was
abandoned from one that is being written, and remove it.
"""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from types import FrameType

_PREFIX = ".endcap-"
_LOCK = ".held"
_NOTE = ".draft"  # in a shop folder: where its last backup was being put together
_UNLOCKED_SECONDS = 3600  # one with no lock is a single file's draft, or was left by endcap 0.2


@contextmanager
def draft_beside(target: Path, shop: Path | None = None) -> Iterator[Path]:
    """Yield an unused path on the disk of `target`. Whatever is there at the end, or after a SIGTERM, is deleted."""
    from filelock import FileLock

    remove_abandoned(target.parent)
    with _unwinding_on_sigterm():
        drafts = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=target.parent))
        try:
            with FileLock(drafts / _LOCK):
                if shop:
                    (shop / _NOTE).write_text(str(target.parent.resolve()), encoding="utf-8")
                yield drafts / target.name
        finally:
            shutil.rmtree(drafts, ignore_errors=True)
            if shop:
                (shop / _NOTE).unlink(missing_ok=True)


def remove_abandoned(parent: Path) -> bool:
    """Delete the drafts in a folder whose makers have died, and return whether none is still being written."""
    from filelock import FileLock

    all_gone = True
    for drafts in parent.glob(f"{_PREFIX}*"):
        try:
            if (drafts / _LOCK).exists():
                with FileLock(drafts / _LOCK).acquire(blocking=False):
                    pass
            elif drafts.stat().st_mtime > time() - _UNLOCKED_SECONDS:
                continue
            shutil.rmtree(drafts)
        except OSError:
            all_gone = False
    return all_gone


def remove_abandoned_backup(shop: Path) -> None:
    """Delete what a killed backup of this shop left, wherever that was."""
    note = shop / _NOTE
    with suppress(OSError):
        if remove_abandoned(Path(note.read_text(encoding="utf-8"))):
            note.unlink()


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python at once, and runs no `finally`. A program's own handler is left alone."""

    def stop(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second one must not cut the tidying short
        raise SystemExit(128 + number)

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_ours:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
