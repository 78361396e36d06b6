"""An export between its upload and its training. It holds raw e-mail addresses, so it is not kept for long."""

import json
import re
import shutil
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import Timer
from typing import Any, BinaryIO

from endcap.console.uploads.remedies import as_fields
from endcap.data.build import build_dataset
from endcap.data.report import describe_doubts, describe_join, describe_reading, example_events
from endcap.data.tables import Subject
from endcap.errors import EndcapError
from endcap.history.history import History
from endcap.readers import read_tables
from endcap.readers.options import ReadOptions
from endcap.readers.outline import outline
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
            return json.loads(self._review.read_bytes())
        return None

    def replace(self, subject: Subject, files: list[tuple[str, BinaryIO]]) -> None:
        self._path.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(self._path / subject, ignore_errors=True)
        (self._path / subject).mkdir()
        for at, (given, content) in enumerate(files, 1):
            name = re.sub(r"[^\w .()-]", "_", given)[-60:].lstrip(". ") or "export"
            path = self._path / subject / name
            with (path.with_name(f"{at} {name}") if path.exists() else path).open("wb") as file:
                shutil.copyfileobj(content, file)
        self.expire()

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

    def read(self, reading: dict[str, Any]) -> None:
        """As training will. `reading` has the user's corrections, as fields of `ReadOptions`."""
        if not any(self.sources):
            self.discard()
            return
        review: dict[str, Any] = {"reading": reading, "outlines": {}, "problem": None}
        settings = ShopSettings.of(self._folder.settings)
        given = settings.read.model_dump(exclude_unset=True) | {"remembered": self._remembered()}
        try:
            options = ReadOptions.parse(given | reading)
        except EndcapError as error:
            options, review["problem"] = (
                ReadOptions.parse(given | {"columns": reading["columns"]}),
                str(error),
            )
        for subject in SUBJECTS:
            with suppress(EndcapError):  # reading it says why
                if files := self.files(subject):
                    review["outlines"][subject] = outline(files, subject, options)
        try:
            if not review["problem"]:
                review |= self._findings(options, settings)
                _show_joined_columns(review)
        except EndcapError as error:
            review["problem"] = error.worded(as_fields)
        replace_text(self._review, re.sub(f"{re.escape(str(self._path))}/[a-z]+/", "", json.dumps(review)))

    def _findings(self, options: ReadOptions, settings: ShopSettings) -> dict[str, Any]:
        tables = read_tables(*self.sources, options, settings=settings.data)
        data = build_dataset(tables, settings.data)
        is_dated = data.has_time and data.n_events
        return {
            "files": [
                asdict(each) | {"joined": list(map(describe_join, each.joins))} for each in tables.readings
            ],
            "doubts": describe_doubts(tables.readings, as_fields),
            "examples": example_events(tables.events),
            "events": data.n_events,
            "customers": len(data.users) + len(data.visitors),
            "products": data.n_items,
            "on_sale": int(data.offered.sum()),
            "dates": [float(data.histories.times.min()), data.end] if is_dated else None,
            "in_full": describe_reading(data, as_fields),
        }

    def _remembered(self) -> dict[str, str]:
        with suppress(EndcapError):
            return History(self._folder).remembered_columns()
        return {}


def _show_joined_columns(review: dict[str, Any]) -> None:
    """A column that comes from a joined table is recognised too."""
    for file in review["files"]:
        if shown := review["outlines"].get(file["subject"]):
            joined = {name: header for join in file["joins"] for name, header in join["columns"].items()}
            known = {name: header for name, header in joined.items() if header in shown["headers"]}
            shown["columns"] = known | shown["columns"]
