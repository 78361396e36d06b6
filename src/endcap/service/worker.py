"""One worker's shop, keys and metrics, and its upkeep: updates, retraining, sync, pending erasures, memory."""

import ctypes
import gc
import logging
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta
from datetime import time as time_of_day
from threading import Event, Lock, Thread

from endcap.errors import EndcapError
from endcap.people.ledger import Ledger
from endcap.platforms.sync import running as syncing
from endcap.platforms.sync import state as sync_state
from endcap.service.batching import ListBatcher
from endcap.service.errors import not_ready
from endcap.service.keys import Keys
from endcap.service.logs import log
from endcap.service.metrics import Metrics
from endcap.service.previews import Previews
from endcap.service.settings import ServiceSettings
from endcap.shop.lifecycle import automatic_updates, retraining
from endcap.shop.offload import offloaded
from endcap.shop.privacy import erasure
from endcap.shop.redis.publishing import finish_withdrawals
from endcap.shop.shop import Shop
from endcap.store.folder import Folder
from endcap.throttling import RateLimiter

_TICK_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_WRITERS = 8  # their batches share a commit


class Nightly:
    """When the nightly retraining is due.

    A night that passed while the service was stopped is not made up, so a restart never starts a training.
    """

    def __init__(self, at: time_of_day, now: float) -> None:
        self._at = at
        self.next = self._after(now)

    def due(self, now: float) -> float | None:
        """Return the moment that has come, once."""
        if now < self.next:
            return None
        due, self.next = self.next, self._after(now)
        return due

    def _after(self, now: float) -> float:
        today = datetime.fromtimestamp(now, self._at.tzinfo).date()
        moments = (datetime.combine(today + timedelta(days), self._at).timestamp() for days in range(3))
        return next(moment for moment in moments if moment > now)


class Service:
    """What one worker process holds. With no `shop`, it waits for the folder's first model."""

    def __init__(self, folder: Folder, settings: ServiceSettings, shop: Shop | None = None) -> None:
        self.folder, self.settings = folder, settings
        self.keys, self.metrics, self.previews = Keys(folder), Metrics(), Previews()
        self.lists = ListBatcher()
        self.public_calls = RateLimiter(settings.public_rate, settings.public_burst)
        # Events have threads of their own, so that a slow preview or erasure never holds them up.
        self.writers = ThreadPoolExecutor(_WRITERS, "endcap-events")
        self._eraser = ThreadPoolExecutor(1, "endcap-erasures")
        self._erasing: Future[erasure.Counts | None] | None = None
        self.nightly = None if settings.retrain_at is None else Nightly(settings.retrain_at, time.time())
        self._shop, self._is_started = shop, False
        self._opening, self._stopping, self._swapped = Lock(), Event(), Event()
        self._upkeep = Thread(target=self._run_upkeep, name="endcap-upkeep", daemon=True)
        self._trainings: list[subprocess.Popen[bytes]] = []
        self._updates: list[subprocess.Popen[bytes]] = []
        self._erasures_when_frozen = 0
        self._started_at = time.monotonic()
        self._syncs: list[subprocess.Popen[bytes]] = []
        self._sync_problems: set[str] = set()
        self._warned: set[str] = set()
        self._problems: dict[str, str | None] = {}

    @property
    def is_ready(self) -> bool:
        return self._shop is not None

    @property
    def shop(self) -> Shop:
        if self._shop is None:
            raise not_ready()
        return self._shop

    def start(self) -> None:
        """Open the shop and begin the upkeep. Kernels are warmed first, so that no customer waits for a compiler."""
        self.open_shop()
        self._upkeep.start()
        log(logging.INFO, "started", version=self.shop.version if self.is_ready else None)

    def stop(self) -> None:
        """Close the shop. A retraining under way is left to finish, since it needs nothing of this process."""
        self._stopping.set()
        self._upkeep.join()
        self.writers.shutdown()
        self.lists.close()
        self._eraser.shutdown(cancel_futures=True)  # what is left stays pending, for the next start
        if self._shop is not None:
            self._shop.close()
        gc.unfreeze()
        log(logging.INFO, "stopped")

    def open_shop(self) -> bool:
        """Start serving the folder's model, if there is one and that has not been done. Blocks."""
        with self._opening:
            if self._is_started or not self.folder.is_trained:
                return False
            shop = self._shop or Shop(self.folder.path)
            shop.start(on_swap=self._swapped.set)
            for doubt in shop.engine.doubts():
                log(logging.WARNING, "rule in doubt", cause=doubt)
            _settle_memory()
            self._shop, self._is_started = shop, True
            return True

    def retrain(self, unless_since: float | None = None) -> subprocess.Popen[bytes]:
        """Start a retraining process. Of several that workers and replicas start, all but one leave at once."""
        return self.follow(retraining.start(self.folder.path, unless_since, self.shop.database_url))

    def follow(self, process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        """Log how a training's process ends."""
        self._trainings.append(process)
        return process

    def sync(self, force: bool = False) -> None:
        """Start a process that syncs the store."""
        database_url = self._shop.database_url if self._shop else None
        self._syncs.append(syncing.start(self.folder, force=force, database_url=database_url))

    def finish_erasures(self) -> Future[erasure.Counts | None]:
        """Rewrite the files in the background. Erasures that are begun meanwhile share the next run."""
        self._erasing = self._eraser.submit(self._finish_erasures)
        return self._erasing

    def _finish_erasures(self) -> erasure.Counts | None:
        try:
            return offloaded(erasure.finish_pending, self.shop) if Ledger.of(self.folder).pending else None
        except Exception as error:
            cause = {"cause": str(error)} if isinstance(error, EndcapError) else {}
            log(logging.ERROR, "erasure not finished", error, **cause)
            raise

    def _run_upkeep(self) -> None:
        erasures_at = 0.0
        while not self._stopping.wait(_TICK_SECONDS):
            try:
                if self.open_shop():
                    log(logging.INFO, "first model", version=self.shop.version)
                if self.is_ready:
                    self._watch_health()
                    self._watch_trainings()
                    self._watch_updates()
                    self.previews.forget_if_stale(self.shop.engine)
                    self._free_old_model()
                    if time.monotonic() >= erasures_at:
                        erasures_at = time.monotonic() + _RETRY_SECONDS
                        if self._erasing is None or self._erasing.done():
                            self.finish_erasures()
                        finish_withdrawals(self.folder, self.shop.live)
                self._watch_sync()
            except Exception as error:
                cause = {"cause": str(error)} if isinstance(error, EndcapError) else {}
                log(logging.ERROR, "chore failed", error, **cause)
                self._stopping.wait(_RETRY_SECONDS)

    def _free_old_model(self) -> None:
        """Collect the model that was swapped out. It holds cycles, and maybe a person who has just been erased."""
        if self._swapped.is_set():
            self._swapped.clear()
            log(logging.INFO, "model swapped", version=self.shop.version)
            erasures = len(Ledger.of(self.folder).erased)
            # Walking the frozen objects holds requests up, which must not happen every few minutes. So the model
            # that was frozen stays while the service's own updates add to it, and nobody is erased.
            if self.shop.engine.manifest.base and erasures == self._erasures_when_frozen:
                gc.collect()
                return
            self._erasures_when_frozen = erasures
            gc.unfreeze()
            gc.collect()
            _settle_memory()

    def _watch_health(self) -> None:
        health = self.shop.health()
        for part, problem in (("store", health.store_error), ("model", health.model_error)):
            if problem and problem != self._problems.get(part):
                log(logging.ERROR, f"{part} failed", cause=problem)
            elif not problem and self._problems.get(part):
                log(logging.INFO, f"{part} recovered")
            self._problems[part] = problem
        for warning in set(health.warnings) - self._warned:
            log(logging.WARNING, "browsing is limited", cause=warning)
        self._warned = set(health.warnings)

    def _watch_sync(self) -> None:
        for ended in [process for process in self._syncs if process.poll() is not None]:
            self._syncs.remove(ended)
            log(logging.WARNING if ended.returncode else logging.INFO, "sync ended", exit=ended.returncode)
        if sync_state.claim_if_due(self.folder):
            self.sync()
        problems = {each.what for each in sync_state.problems(self.folder)}
        for problem in problems - self._sync_problems:
            log(logging.WARNING, "sync needs attention", cause=problem)
        self._sync_problems = problems

    def _watch_updates(self) -> None:
        """Start an update when one is due. The first waits a whole interval, so a restart never starts one."""
        for ended in [process for process in self._updates if process.poll() is not None]:
            self._updates.remove(ended)
            last = automatic_updates.LastUpdate.of(self.folder)
            level = logging.WARNING if ended.returncode else logging.INFO
            log(level, "update ended", state=last.state, cause=last.reason or last.recounted)
        minutes, shop = self.settings.update_minutes, self.shop
        if minutes is None or self._updates or time.monotonic() < self._started_at + 60 * minutes:
            return
        if automatic_updates.claim_if_due(self.folder, shop.log_position, 60 * minutes):
            self._updates.append(automatic_updates.start(self.folder, shop.database_url))

    def _watch_trainings(self) -> None:
        for ended in [process for process in self._trainings if process.poll() is not None]:
            self._trainings.remove(ended)
            log(
                logging.WARNING if ended.returncode else logging.INFO,
                "retraining ended",
                exit=ended.returncode,
            )
        if self.nightly and (due := self.nightly.due(time.time())):
            self.retrain(unless_since=due)


def _settle_memory() -> None:
    """Exempt the loaded model from garbage collection, and give back the memory that loading took."""
    gc.freeze()  # or a full collection would now and then hold every request up for 100 ms
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc would keep the scratch arrays of loading, 70 MB in a large shop
