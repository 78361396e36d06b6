"""An export between its upload and its training. It holds raw e-mail addresses, so it is not kept for long."""

import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Any, BinaryIO

from endcap.console.uploads.review import findings, problem
from endcap.data.tables import Subject
from endcap.errors import EndcapError
from endcap.history.history import History
from endcap.readers.options import ReadOptions
from endcap.readers.outline import Outline, outline
from endcap.shop.lifecycle.importing import ImportRequest
from endcap.shop.lifecycle.previewing import preview_import
from endcap.shop.settings import ShopSettings
from endcap.store.files import replace_text
from endcap.store.folder import Folder

SUBJECTS: tuple[Subject, ...] = ("events", "items", "users")

_KEPT_SECONDS = 6 * 3600


class Upload:
    """In the shop's folder, so that every worker sees the same one."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._path = folder, folder.uploads
        self._review = self._path / "review.json"

    def files(self, subject: Subject) -> list[Path]:
        return sorted((self._path / subject).glob("*"))

    @property
    def sources(self) -> tuple[Any, Any, Any]:
        events, items, users = (self.files(subject) or None for subject in SUBJECTS)
        return events, items, users

    @property
    def review(self) -> dict[str, Any] | None:
        """How the files were understood, when they were last read."""
        with suppress(FileNotFoundError):
            review = json.loads(self._review.read_bytes())
            return review if "replace" in review else None  # or an earlier release wrote it
        return None

    def add(self, subject: Subject, files: list[tuple[str, BinaryIO]]) -> None:
        """A file takes the place of an earlier upload's of the same name."""
        self._path.mkdir(mode=0o700, exist_ok=True)
        (self._path / subject).mkdir(exist_ok=True)
        names: set[str] = set()
        for at, (given, content) in enumerate(files, 1):
            name = re.sub(r"[^\w .()-]", "_", given)[-60:].lstrip(". ") or "export"
            names.add(name := f"{at} {name}" if name in names else name)
            with (self._path / subject / name).open("wb") as file:
                shutil.copyfileobj(content, file)
        self.expire()

    def remove(self, subject: Subject, name: str) -> None:
        for path in self.files(subject):
            if path.name == name:
                path.unlink()

    def discard(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)

    def expire(self) -> None:
        """Discard it now if it is old, or else when it will be."""
        with suppress(FileNotFoundError):
            if (left := self._path.stat().st_mtime + _KEPT_SECONDS - time.time()) <= 0:
                self.discard()
            else:
                timer = Timer(left, self.expire)
                timer.daemon = True
                timer.start()

    def read(self, reading: dict[str, Any], replace: bool = False) -> None:
        """As training will. `reading` has the user's corrections, as fields of `ReadOptions`."""
        if not any(self.sources):
            self.discard()
            return
        review: dict[str, Any] = {"reading": reading, "replace": replace, "problem": None}
        review["outlines"] = self._outlines(reading)
        try:
            request = ImportRequest(*self.sources, reading=reading, replace=replace)
            review |= findings(preview_import(self._folder, request))
            _show_joined_columns(review)
        except EndcapError as error:
            review |= problem(error)
        replace_text(self._review, self.without_folders(json.dumps(review)))

    def without_folders(self, text: str) -> str:
        """A message names a file by its path, of which the owner knows only the last part."""
        for folder in (self._path.resolve(), self._path):
            text = re.sub(f"{re.escape(str(folder))}/[a-z]+/", "", text)
        return text

    def _outlines(self, reading: dict[str, Any]) -> dict[Subject, Outline | None]:
        settings = ShopSettings.of(self._folder.settings)
        given = settings.read.model_dump(exclude_unset=True) | {"remembered": self._remembered()}
        try:
            options = ReadOptions.parse(given | reading)
        except EndcapError:  # the columns stay as they were chosen, while the owner corrects another field
            options = ReadOptions.parse(given | {"columns": reading["columns"]})
        outlines = {}
        for subject in SUBJECTS:
            with suppress(EndcapError):  # reading it says why
                if files := self.files(subject):
                    outlines[subject] = outline(files, subject, options)
        return outlines

    def _remembered(self) -> dict[str, str]:
        with suppress(EndcapError):
            return History(self._folder).remembered_columns()
        return {}


def _show_joined_columns(review: dict[str, Any]) -> None:
    """A column that comes from a joined table is recognised too."""
    for file in review["files"]:
        if shown := review["outlines"].get(file["subject"]):
            joined = file["joined_columns"]
            known = {name: header for name, header in joined.items() if header in shown["headers"]}
            shown["columns"] = known | shown["columns"]
