"""A shop folder, open. The library, the command line and the service all ask it for their lists."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import polars as pl

from endcap import progress
from endcap.catalogue.changes import Change
from endcap.catalogue.description import ProductRecord, describe
from endcap.catalogue.patches import patch
from endcap.catalogue.snapshot import Catalogue
from endcap.data.dataset import Dataset
from endcap.display import as_html
from endcap.engine.engine import Engine
from endcap.engine.pages import serve_page
from endcap.engine.recommender import Recommender
from endcap.engine.requests import Id, Recommendations, Request, RequestOptions
from endcap.engine.serving import Served, serve_answers
from endcap.errors import ConfigError, StoreError
from endcap.experiments.running import RunningExperiments
from endcap.experiments.serving import log_record, membership_of
from endcap.history.events import Receipt
from endcap.history.history import History
from endcap.history.recorder import Recorder
from endcap.history.upkeep import tidy_logs
from endcap.ids import MAX_ID_LENGTH
from endcap.models.registry import ModelSpec
from endcap.people.attributes import Value, set_attributes
from endcap.people.bursts import Sources
from endcap.people.controls import Controls, ControlsEditor, Dismissals
from endcap.people.people import People
from endcap.people.sources import Browser, BrowserLimits
from endcap.shop.background import BackgroundJobs
from endcap.shop.batch import Batch, BatchOptions
from endcap.shop.batch_files import write_lists
from endcap.shop.batch_requests import RequestTable
from endcap.shop.live.loader import Loader
from endcap.shop.live.overlay import Overlay
from endcap.shop.live.stored_settings import PLACEMENT, RULE, SYNONYM, StoredSettings
from endcap.shop.pairs import Pairs
from endcap.shop.redis.keyspace import withdraw
from endcap.shop.searches import SearchReport, search_report
from endcap.shop.served_log import ServedLog
from endcap.shop.settings import ShopSettings
from endcap.store.folder import Folder
from endcap.store.link import StoreLink
from endcap.store.records import OrderVersion

if TYPE_CHECKING:
    from endcap.shop.experiments import Experiments
    from endcap.store.store import Store


class Health(NamedTuple):
    store_error: str | None
    model_error: str | None  # why a newer model, or newer settings, are not in use
    version: str
    trained_at: float
    last_event_at: float | None
    lists_dropped: int  # never logged, because the store was down for long
    warnings: Sequence[str] = ()  # of what browsers send: all from one address, or no room for it


class Shop(Recommender):
    """An open shop folder: its models, with the live events, stock, rules and experiments.

    `Shop(path, database_url=None)` opens one. It has the methods of `Recommender`, and is a context manager. It
    is safe to share between threads, and each call sees what any process has stored. `rules`, `placements` and
    `synonyms` are `StoredSettings`, and `pairs` is `Pairs`.
    """

    def __init__(self, path: str | os.PathLike[str], database_url: str | None = None) -> None:
        progress.report("Loading the model")
        self.folder = Folder(path)
        self.database_url, self._link = database_url, StoreLink(self.folder, database_url)
        self._loader = loader = Loader(self.folder, self._link)
        self.rules, self.placements = (
            StoredSettings(RULE, loader.current),
            StoredSettings(PLACEMENT, loader.current),
        )
        self.pairs = Pairs(loader.current)
        self.synonyms = StoredSettings(SYNONYM, loader.current)
        self._recorder, self._served = Recorder(), ServedLog()
        self._jobs = BackgroundJobs()
        self._last_event_at: float | None = None
        self.browser_limits = BrowserLimits(self.folder, lambda: self.settings.browsers)

    def __repr__(self) -> str:
        return f"Shop({str(self.folder.path)!r}, {self.version})"

    def _repr_html_(self) -> str:
        return as_html([repr(self), *self.engine.blocks()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def train(
        cls,
        path: str | os.PathLike[str],
        events: Any = None,
        items: Any = None,
        users: Any = None,
        *,
        model: ModelSpec | None = None,
        settings: Mapping[str, Any] | None = None,
        reading: Mapping[str, Any] | None = None,
        replace: bool = False,
        as_of: float | None = None,
        force: bool = False,
        threads: int | None = None,
        on_read: Callable[[Dataset], None] | None = None,
    ) -> Self:
        """Add an export to the folder's history as an import, and switch to a model of the whole.

        On any failure, the folder stays as it was.

        Args:
            settings: The keys of `--set`. They are remembered, as `model` is.
            reading: Fields of `ReadOptions`.
            replace: Let this import take the place of all the earlier ones.
            as_of: When the export was made, in seconds since 1970. By default, when its files were written.
            force: Skip the checks that hold a broken or worse model back.
        """
        from endcap.shop.lifecycle.importing import ImportRequest, train_into

        request = ImportRequest(events, items, users, reading or {}, replace, as_of, force)
        train_into(Folder(path), request, model=model, assignments=settings, threads=threads, on_read=on_read)
        return cls(path)

    @property
    def engine(self) -> Engine:
        """The models that are serving. They obey live events, controls, stock and rules, as the shop does."""
        return self._loader.current().live_engine

    @property
    def live(self) -> Overlay:
        return self._loader.overlay

    @property
    def version(self) -> str:
        """The name of the model version that is serving."""
        return self._loader.overlay.version

    @property
    def settings(self) -> ShopSettings:
        """The settings in endcap.toml."""
        return self._loader.overlay.settings

    @property
    def store(self) -> "Store":
        return self._link.store

    @property
    def log_position(self) -> int:
        """How far the store's log was last seen to go. It rises with every event, control and product change."""
        return self._loader.overlay.position

    @property
    def history(self) -> History:
        """The imports and the live events. `history.events()` gives those that count."""
        return History(self.folder, self.store if self._link.exists else None)

    @property
    def people(self) -> People:
        """Names, controls and erasures, as the store has them now."""
        return self._loader.connected().people

    @property
    def sources(self) -> Sources:
        """Where browsers' events have come from, and a way to drop a burst."""
        return Sources(self.folder, self.store)

    @property
    def running(self) -> RunningExperiments:
        return self._loader.current().running

    @property
    def experiments(self) -> "Experiments":
        """The shop's A/B tests, interleaving tests and bandits."""
        from endcap.shop.experiments import Experiments

        return Experiments(self, self.database_url)

    def metrics(self, days: int = 30, until: float | None = None, **options: Any) -> dict[str, Any]:
        """Return the revenue and conversion report that `endcap metrics` prints, as plain data.

        Args:
            days: How many days to cover, in UTC.
            until: The end of the period, in seconds since 1970. By default, now.
            options: `window_days` for which a list can earn credit, `attribution` ("click" or "view") and
                `traffic` ("all", "real" or "simulated").
        """
        from endcap.experiments.reporting.journal import Journal
        from endcap.experiments.reporting.report import ReportPeriod, report

        period = ReportPeriod.parse({"days": days, "until": time() if until is None else until, **options})
        journal = Journal(self.store, self.folder, self.engine.shelf, period.until, period.simulated)
        return report(journal, period) | {"incremental": self.experiments.incremental(period.since, journal)}

    def searches(self, days: int = 30, n: int = 50) -> SearchReport:
        """Return the commonest searches, those with no result or no click, and suggested synonyms.

        Args:
            days: How far back to look, from the latest search.
            n: The most rows in each list.
        """
        return search_report(self.history.events(), self.engine, days, n)

    def flush(self) -> None:
        """Log the lists served so far, and let the bandits learn. A started shop does both within seconds."""
        self._served.flush(self._loader.overlay)
        self._loader.current(strict=True).teach_bandits()

    def serve(self, requests: Sequence[Request]) -> list[Recommendations]:
        """Return a list for each shopper's request, with a `recommendation_id`. A shop that is started logs them.

        Requests that are alike cost less together. If one is faulty, none is logged.
        """
        overlay = self._loader.overlay
        return self._logged(serve_answers(overlay, requests), overlay)

    def respond(self, user: Id | None = None, **options: Unpack[RequestOptions]) -> dict[str, Any]:
        """`serve` one list, as the body of `POST /v1/recommend`. Takes the keywords of `recommend`."""
        return self.serve([Request.of(user, **options)])[0].to_dict()

    def respond_page(
        self,
        user: Id | None = None,
        *,
        name: str = "home",
        browser: Browser | None = None,
        **options: Unpack[RequestOptions],
    ) -> dict[str, Any]:
        """Serve and log a `page`, as the body of `POST /v1/pages`."""
        overlay = self._loader.overlay
        request = Request.of(user, **options)
        request.browser = browser
        rows = serve_page(overlay, name, request)
        # An empty row is logged if it is an exposure, or variants would differ in who is counted.
        logged = self._logged([row for row in rows if row.result.items or row.result.experiment], overlay)
        return {"rows": [row.to_dict() for row in logged if row.items]}

    def enriched(self, user: Id | None = None, **options: Unpack[RequestOptions]) -> Request:
        """Return a request as the pipeline would get it: with its shopper's live events and controls."""
        return self._loader.current().enrich([Request.of(user, **options)])[0]

    def batch(
        self,
        requests: RequestTable | None = None,
        *,
        placement: str | None = None,
        n: int = 10,
        filter: str | None = None,
        market: str | None = None,
        context: Mapping[str, Any] | None = None,
        wide: bool = False,
        keep: str | Sequence[str] = (),
        mailing: str | None = None,
        due_within: float | None = None,
    ) -> pl.DataFrame:
        """Return many lists as a frame, with a row for each slot.

        Args:
            requests: A frame or a file with a request in each row. By default, every customer or product.
            placement: The kind of list, as in `recommend`. So are `n`, `filter`, `market` and `context`.
            wide: Give a row for each list instead, with the titles, prices and links of its products.
            keep: Columns of the requests to pass through, such as a first name.
            mailing: Its name. The lists gain reasons and ids, take part in A/B tests, and are logged.
            due_within: Make the mailing a reminder of the products that fall due in this many days.
        """
        batch = Batch(
            self._loader.overlay,
            requests,
            placement=placement,
            n=n,
            filter=filter,
            market=market,
            context=context,
            wide=wide,
            keep=keep,
            mailing=mailing,
            due_within=due_within,
        )
        return pl.concat(batch.blocks())

    def write_batch(
        self,
        out: str | os.PathLike[str],
        requests: RequestTable | None = None,
        **options: Unpack[BatchOptions],
    ) -> Batch:
        """Write a `batch` to a Parquet, CSV or JSON Lines file, a block at a time."""
        batch = Batch(self._loader.overlay, requests, **options)
        write_lists(batch.blocks(), out)
        return batch

    def audience(
        self,
        items: Id | Sequence[Id],
        n: int = 1000,
        *,
        include_buyers: bool = False,
        among: RequestTable | None = None,
        placement: str = "home",
    ) -> pl.DataFrame:
        """Return the customers most likely to buy any of `items`, best first: user_id, rank, score and reason.

        A score is the customer's chance of buying, as a multiple of the average customer's. Customers who have
        opted out, or dismissed one of the products, are never included.

        Args:
            items: Product or variant ids. They need not have been sold yet.
            n: The most customers to return.
            include_buyers: Also return those who have bought one of them before.
            among: A frame or a file whose `user_id` column has the only customers to choose from.
            placement: The list whose rules apply.
        """
        from endcap.shop.audience import Audience

        overlay = self._loader.overlay
        return Audience(
            overlay, items, n, include_buyers=include_buyers, among=among, placement=placement
        ).customers

    def record(
        self,
        events: Sequence[Any],
        trusted: bool = True,
        signed: Collection[str] = (),
        *,
        whole_order: OrderVersion | None = None,
        browser: Browser | None = None,
    ) -> Receipt:
        """Store events, each a dict like `IncomingEvent`. Those that are accepted are durable on return.

        A caller that is not `trusted` may send only browsing events, and name only `signed` customers.
        Its `browser` says where they came from; all that give none count as one source.
        With `whole_order`, they are all that the order now holds, and take the place of its earlier version.
        """
        overlay = self._loader.current()
        sound, rejected = overlay.checker.checked(events, trusted, signed)
        rejected += self.browser_limits.screen(sound, browser or Browser())
        receipt = self._recorder.record(overlay, sound, rejected, whole_order)
        if self._link.error and (receipt.accepted or receipt.duplicates):
            with suppress(StoreError):  # the store is back, and the next list must reflect these events
                self._loader.current(strict=True)
        return receipt

    def update_items(self, items: Sequence[Mapping[str, Any]], as_of: float | None = None) -> int:
        """Set attributes of products, or the price and stock of variants. An unknown id is a new product.

        All or nothing. `as_of` is when the values were true, so that a late message undoes no newer one.
        """
        if items:
            self.change_catalogue(patch(items, as_of))
        return len(items)

    def change_catalogue(self, change: Change) -> Catalogue:
        """Store a change from a platform or an API call, whole or not at all, and return the catalogue after it."""
        after = self._loader.connected().change_catalogue(change)
        self._loader.current()
        return after

    def item(self, item_id: Id, market: str | None = None) -> ProductRecord:
        """Return what is stored of a product, where each value came from, and why it is or is not on sale.

        Raises:
            NotFoundError: No product has this id, variant id or SKU.
        """
        return describe(self._loader.current().engine.shelf.catalogue, item_id, market)

    def controls(self, user: Id | None = None, visitor: str | None = None) -> Controls:
        """Return what a customer, or else a visitor, has dismissed, and whether they have opted out."""
        return self._controls_editor(user, visitor).read()

    def set_controls(
        self,
        user: Id | None = None,
        visitor: str | None = None,
        *,
        opted_out: bool | None = None,
        dismiss: Dismissals | None = None,
        restore: Dismissals | None = None,
        trusted: bool = True,
    ) -> Controls:
        """Change a customer's controls, or else a visitor's, and return them.

        Args:
            dismiss: Lists under "items", "brands" and "categories", like `restore`.
            trusted: False for a browser, whose dismissals are limited in number.
        """
        editor = self._controls_editor(user, visitor)
        editor.change(opted_out, dismiss or {}, restore or {}, trusted)
        if opted_out:
            withdraw(self.folder, editor.names)
        return self.controls(user, visitor)

    def update_user(self, user: Id, attributes: Mapping[str, Value]) -> dict[str, Value]:
        """Store attributes of a customer, over any that were imported, and return all that are stored.

        Rules and lists read them from the next request, and models learn from them at the next training.
        """
        if not (name := self.people.name(user)):
            raise ConfigError(
                f"Give the customer's id or e-mail address, of up to {MAX_ID_LENGTH} characters."
            )
        return set_attributes(self.store, self.folder.hasher, self.people.names(name), attributes)

    def health(self) -> Health:
        """Return the state of the store and the model, with any warnings about browsers' traffic."""
        overlay, link = self._loader.overlay, self._link
        errors = link.error or link.write_error, self._loader.error
        counts = self._last_event_at, self._served.dropped
        return Health(*errors, overlay.version, overlay.trained_at, *counts, self.browser_limits.warnings())

    def warm(self) -> None:
        """Run every kernel and build every index that a request can need."""
        self._loader.overlay.warm()

    def start(self, on_swap: Callable[[], object] | None = None) -> None:
        """Start logging served lists, and following trends and new models in the background, until `close`."""
        loader, every = self._loader, self._jobs.every
        if self._link.is_watched:
            return
        with suppress(StoreError):
            loader.connected().teach_bandits()
        self.warm()
        loader.on_swap, self._link.is_watched = on_swap, True
        every(0.25, lambda: loader.current(strict=True))
        every(0.1, lambda: self._served.flush(loader.overlay) if self._served.is_due else None)
        every(1, loader.refresh_if_changed)
        every(5, self._follow_events)
        every(3, lambda: loader.current(strict=True).teach_bandits())
        every(5, lambda: loader.overlay.people.controls.save())
        every(2, self.store.seal_due)
        every(3600, lambda: tidy_logs(self.folder, self.store))

    def close(self) -> None:
        """Stop the background work, log the lists that are waiting, and close the database connection."""
        self._jobs.stop()
        self._link.is_watched = False
        with suppress(StoreError):
            self._served.flush(self._loader.overlay)
            if self._link.is_open:
                self._loader.current(strict=True).people.controls.save()
        self._link.close()

    def refresh(self) -> bool:
        """Load the folder's model and settings if they have changed. On an error, the old ones stay in use."""
        return self._loader.refresh()

    def _logged(self, served: Sequence[Served[Recommendations]], overlay: Overlay) -> list[Recommendations]:
        """The last stage of serving: name each list and, in a shop that is started, log it."""
        for each in served:
            each.result.recommendation_id = name = os.urandom(16).hex()
            browser = each.assignment.request.browser
            if self._link.is_watched and (
                browser is None or self.browser_limits.may_log(browser, len(each.result))
            ):
                self._served.add(log_record(each, name, overlay.version))
                if membership := membership_of(each.assignment):
                    self._served.join([membership])
        return [each.result for each in served]

    def _controls_editor(self, user: Id | None, visitor: str | None) -> ControlsEditor:
        people, shelf = self.people, self._loader.overlay.engine.shelf

        def product_id(name: str) -> str:
            return shelf.ids[item] if (item := shelf.find(name)) >= 0 else name

        return ControlsEditor(people, self.folder, self.store, product_id, user, visitor)

    def _follow_events(self) -> None:
        self._loader.overlay.follow_trends()
        self._last_event_at = self.store.last_received()


def load(path: str | os.PathLike[str]) -> Engine:
    """Return the engine that a shop folder is serving. It obeys the folder's live events, stock and rules."""
    return Shop(path).engine
