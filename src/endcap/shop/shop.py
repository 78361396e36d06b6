"""A shop folder, open. The library, the command line and the service all ask it for their lists."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Self
from uuid import uuid4

import polars as pl

from endcap import progress
from endcap.arrays import Floats, Indices
from endcap.data.dataset import Dataset
from endcap.engine.engine import Engine
from endcap.engine.folder import Folder
from endcap.engine.requests import Recommendations, Request
from endcap.engine.storage import load_version
from endcap.models.registry import ModelSpec
from endcap.shop.batch import Batch
from endcap.shop.batch_files import read_requests, write_lists
from endcap.shop.settings import ShopSettings
from endcap.shop.warming import warm


class Shop:
    def __init__(self, path: str | PathLike[str]) -> None:
        progress.report("Loading the model")
        self.folder = Folder(path)
        self.version = self.folder.current().model
        self.settings = ShopSettings.of(self.folder.settings)
        self.engine = load_version(self.folder, self.version, self.settings.for_engine())

    def __repr__(self) -> str:
        return f"Shop({str(self.folder.path)!r}, {self.version})"

    @classmethod
    def train(
        cls,
        path: str | PathLike[str],
        events: Any = None,
        items: Any = None,
        users: Any = None,
        *,
        model: ModelSpec | None = None,
        settings: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
        replace: bool = False,
        threads: int | None = None,
        on_read: Callable[[Dataset], None] | None = None,
    ) -> Self:
        """Merge an export into the folder's history, or `replace` it, and switch to a model of the whole.

        `settings` has the keys of `--set`, and is remembered, as `model` is. `reading` has the fields of
        `ReadOptions`. On any failure, the folder stays as it was.
        """
        from endcap.shop.importing import train_into

        sources = events, items, users
        train_into(Folder(path), sources, model, settings or {}, reading or {}, replace, threads, on_read)
        return cls(path)

    def recommend(self, user: str | int | None = None, **asked: Any) -> Recommendations:
        """One list. Takes what `Engine.recommend` takes."""
        return self.engine.recommend(user, **asked)

    def respond(self, user: str | int | None = None, **asked: Any) -> dict[str, Any]:
        """`recommend`, as the body of `POST /v1/recommend`."""
        return {"recommendation_id": uuid4().hex, **self.recommend(user, **asked).to_dict()}

    def lists(self, requests: Sequence[Request]) -> list[tuple[Indices, Floats]]:
        """The same lists for many requests, as indices into `engine.data.items` with their scores."""
        return self.engine.lists(requests)

    def batch(self, requests: Any = None, **options: Any) -> pl.DataFrame:
        """Lists for a frame or file of requests, or for everyone. `options`: placement, n, filter, wide."""
        return pl.concat(self._batch(requests, options).blocks())

    def write_batch(self, out: str | PathLike[str], requests: Any = None, **options: Any) -> Batch:
        """`batch` into a Parquet, CSV or JSON Lines file, a block at a time."""
        batch = self._batch(requests, options)
        write_lists(batch.blocks(), out)
        return batch

    def warm(self) -> None:
        """Run every kernel and build every index that a request can need."""
        warm(self.engine)

    def _batch(self, requests: Any, options: Mapping[str, Any]) -> Batch:
        return Batch(
            self.engine, self.lists, None if requests is None else read_requests(requests), **options
        )


def load(path: str | PathLike[str]) -> Engine:
    """The engine that a shop folder is serving."""
    return Shop(path).engine
