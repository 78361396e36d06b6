"""`Shop.experiments`: create, ramp, stop, promote and read them. A change is checked before it is saved."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Thread
from time import time
from typing import TYPE_CHECKING, Any

import polars as pl

from endcap.data.events import DAY
from endcap.errors import ConfigError, ConflictError, EndcapError, NotFoundError, did_you_mean
from endcap.experiments import off_policy, results, sizing, variant_models
from endcap.experiments.assignment import experiment_key
from endcap.experiments.bandits import candidates
from endcap.experiments.plans import (
    AUTO,
    CONTROL,
    EXPERIMENT,
    Experiment,
    Plan,
    Stage,
    checked_name,
    metric_named,
)
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.sameness import missing_from, refuse_same_sides
from endcap.experiments.variants import untrained, variant_engine, with_weights
from endcap.models.registry import create
from endcap.shop import promotion
from endcap.store import DATABASE_URL
from endcap.store.records import VARIANT, Document

if TYPE_CHECKING:
    from endcap.shop.shop import Shop

Entry = dict[str, Any]
Entries = list[Entry]

_CHANGED_SINCE = {
    "model": "The version that serves has another model there.",
    "diversity": "The list's variety has been changed since.",
    "rules": "The rules have been changed since.",
}


class Experiments:
    """A shop's experiments. Most methods return the experiment as plain data.

    `author` is recorded with a change. `at` dates it in the past, for simulated traffic.
    """

    def __init__(self, shop: "Shop", database_url: str | None) -> None:
        self._shop, self._database_url = shop, database_url

    def get(self, name: str) -> Entry:
        """Return an experiment's plan and state."""
        return self._entry(self._document(name))

    def create(
        self,
        name: str,
        body: Mapping[str, Any],
        author: str | None = None,
        wait: bool = True,
        at: float | None = None,
    ) -> Entry:
        """Save and start an experiment, after training any model that it needs.

        Args:
            body: Its fields, such as `placements`, `variants` and `metric`.
            wait: False trains in another process, and returns while the experiment is still waiting.
        """
        shop, checked = self._shop, checked_name(name, "an experiment")
        plan = with_weights(Plan.parse(body, f"the experiment {name!r}"), shop.engine)
        self._check(plan)
        with shop.store.transaction():
            if shop.store.documents.get(EXPERIMENT, checked):
                raise ConflictError(
                    f"There is already an experiment {name!r}. Delete it, or choose another name."
                )
            self._refuse_overlap(plan)
            self._put(Experiment(name=name, plan=plan), author)
        if not wait and untrained(shop.engine, [plan]):
            self._start_elsewhere(name)
            return self.get(name)
        try:
            return self.start(name, author, at)
        except BaseException:
            shop.store.documents.delete(EXPERIMENT, name, author=author)
            raise

    def start(self, name: str, author: str | None = None, at: float | None = None) -> Entry:
        """Train what a waiting experiment lacks, and start it."""
        shop, plan = self._shop, self._in_state(name, "waiting").plan
        try:
            shop.refresh()
            if untrained(shop.engine, [plan]):
                variant_models.train_variants(
                    shop.folder,
                    shop.store,
                    shop.engine.settings,
                    plan,
                    shop.settings.train,
                    shop.settings.retrain.keep_models,
                )
                shop.refresh()
                refuse_same_sides(shop.engine, plan)  # only now is it known what `auto` chose
        except EndcapError as error:
            with self._changing(name, author, "waiting") as (_, changes):
                # Everyone reads this later. The remedies go to whoever asked, with the error.
                changes["problem"] = error.worded(lambda _: "")
            raise
        with self._changing(name, author, "waiting") as (_, changes):
            stage = Stage.parse(
                {"at": _moment(at), "split": plan.shares(plan.split), "traffic": plan.traffic}
            )
            changes.update(state="running", stages=(stage,), problem=None)
        shop.flush()
        return self.get(name)

    def ramp(
        self,
        name: str,
        split: Mapping[str, float] | None = None,
        traffic: float | None = None,
        author: str | None = None,
        at: float | None = None,
    ) -> Entry:
        """Change the split or the traffic for people who join from now on. The others keep their variant."""
        if not split and traffic is None:
            raise ConfigError("A ramp changes the split, the traffic or both. Give one of them.")
        with self._changing(name, author, "running") as (experiment, changes):
            last, given = experiment.stages[-1], {"split": split, "traffic": traffic}
            given = {key: value for key, value in given.items() if value is not None}
            plan = Plan.parse(experiment.plan.to_dict() | given, f"the experiment {name!r}")
            stage = Stage(at=max(_moment(at), last.at), split=plan.shares(plan.split), traffic=plan.traffic)
            changes.update(plan=plan, stages=(*experiment.stages, stage))
        return self.get(name)

    def withdraw(self, name: str, variant: str, author: str | None = None) -> Entry:
        """Take everybody out of one variant of an A/B test, and give them the placement as it is.

        The other variants go on, and its people are left out of their results. If it is the last, the test stops.
        """
        with self._changing(name, author, "running") as (experiment, changes):
            experiment.plan.variant(variant)
            if experiment.plan.kind != "ab":
                raise ConfigError(
                    "Only an A/B test keeps people in a variant. Lower its traffic, or stop it."
                )
            if variant == CONTROL:
                raise ConfigError("The control cannot be withdrawn. Promote a variant, or stop the test.")
            goes_on = bool(experiment.plan.variants.keys() - {CONTROL, variant, *experiment.withdrawn})
            if goes_on:
                changes["withdrawn"] = {variant: time()} | experiment.withdrawn
        return self.get(name) if goes_on else self.stop(name, author)

    def stop(self, name: str, author: str | None = None, at: float | None = None) -> Entry:
        """End an experiment, and keep its results. Everybody gets the usual lists again."""
        shop = self._shop
        with self._changing(name, author, "waiting", "running") as (experiment, changes):
            changes.update(state="stopped", stopped=_moment(at))
            if experiment.stages:
                shop.store.facts.forget(VARIANT, experiment_key(name, experiment.started))
        shop.flush()
        with suppress(ConfigError):  # one that no longer fits the shop must stop all the same
            final = self._results(self._experiment(name), None, False)
            with self._changing(name, author, "stopped") as (_, changes):
                changes["final"] = final
        return self.get(name)

    def promote(self, name: str, variant: str, author: str | None = None) -> Entry:
        """Stop it, and make a variant's settings the placements' own."""
        shop, experiment = self._shop, self._in_state(name, "running", "stopped")
        shop.refresh()
        promotion.promote(shop, experiment, variant, author)
        if experiment.is_open:
            self.stop(name, author)
        with self._changing(name, author, "stopped") as (_, changes):
            changes.update(state="promoted", winner=variant)
        return self.get(name)

    def delete(self, name: str, author: str | None = None) -> None:
        """Remove an experiment that is not running."""
        with self._shop.store.transaction():
            self._in_state(name, "waiting", "stopped", "promoted")
            self._shop.store.documents.delete(EXPERIMENT, name, author=author)

    def results(self, name: str, metric: str | None = None, fixed_horizon: bool = False) -> Entry:
        """Return the experiment with its `verdict`, `sentence` and figures. Too little data gives no verdict."""
        return self.get(name) | self._results(self._experiment(name), metric, fixed_horizon)

    def people(self, name: str) -> pl.DataFrame:
        """Return an A/B test's data with a row for each person: their variant, and totals before and since."""
        experiment = self._experiment(name)
        if experiment.plan.kind != "ab" or not experiment.stages:
            raise ConfigError(f"Only an A/B test that has started has a row a person, and {name!r} is none.")
        return results.people_of(self._journal(experiment.stopped), experiment).totals()

    def size(
        self, placement: str = "home", metric: str = "conversion", lift: float = 0.1, **more: Any
    ) -> Entry:
        """Return the people and days that a test needs at recent traffic. `more`: variants, traffic, power."""
        asked = sizing.Sizing.parse({"placement": placement, "metric": metric, "lift": lift, **more})
        settings = self._shop.engine.settings
        placements = Plan.model_construct(placements=(asked.placement,)).placements_in(settings)
        settings.kind_of(placements[0])
        return sizing.size(self._journal(None), placements, asked)

    def estimate(self, name: str, policy: str | Mapping[str, Any] | None = None) -> Entry:
        """Estimate what another policy would have earned on a bandit's traffic: a variant's name, or a table."""
        parsed = off_policy.TargetPolicy.parse(
            {"use": policy} if isinstance(policy, str) else policy or {}, "the policy"
        )
        experiment = self._in_state(name, "running", "stopped", "promoted")
        placements = experiment.plan.placements_in(self._shop.engine.settings)
        return off_policy.estimate(self._shop.store, experiment, placements, parsed)

    def incremental(self, since: float, journal: Journal) -> Entries:
        """What the hold-outs that ran after a moment have shown."""
        found = []
        for experiment in (
            Experiment.parse(each.body) for each in self._shop.store.documents.all(EXPERIMENT)
        ):
            holds_out = experiment.plan.kind == "ab" and any(
                each.off for each in experiment.plan.variants.values()
            )
            if holds_out and experiment.stages and (experiment.stopped or journal.until) >= since:
                result = experiment.final or results.of_revenue(journal, experiment)
                found += results.incremental(experiment, result)
        return found

    def _results(self, experiment: Experiment, metric: str | None, fixed_horizon: bool) -> Entry:
        shop, plan = self._shop, experiment.plan
        measured = metric_named(metric or plan.metric, plan.kind)
        if not experiment.stages:
            return results.result_of(experiment.problem or "It has not started, so there are no results.")
        if experiment.final and experiment.started < time() - shop.settings.retrain.keep_log_days * DAY:
            if measured.name != plan.metric or fixed_horizon:
                raise ConfigError(
                    "Its lists are no longer in the log, so only the results that it stopped with remain."
                )
            return experiment.final
        if plan.kind in ("bandit", "exploration"):
            if measured.name != plan.metric:
                raise ConfigError(
                    f"A bandit is judged by the metric that it learns from, here {plan.metric!r}."
                )
            return results.of_bandit(shop.store, shop.engine, experiment)
        analysed = results.of_test if plan.kind == "ab" else results.of_interleaving
        return analysed(self._journal(experiment.stopped), experiment, measured, fixed_horizon)

    def _journal(self, until: float | None) -> Journal:
        shop = self._shop
        return Journal(shop.store, shop.folder, shop.engine.shelf, until or time())

    def _check(self, plan: Plan) -> None:
        """All that can be known without training."""
        engine = self._shop.engine
        placements = plan.placements_in(engine.settings)
        for placement in placements:
            engine.pipeline(placement)
        for variant in plan.variants.values():
            variant_engine(engine, variant.model_copy(update={"model": None}), placements)
            if variant.model not in (None, AUTO):
                create(variant.model).check(engine.data)
        refuse_same_sides(engine, plan)
        if plan.kind == "exploration":
            candidates(engine, plan)

    def _refuse_overlap(self, plan: Plan) -> None:
        settings = self._shop.engine.settings
        for other in variant_models.open_experiments(self._shop.store):
            shared = set(plan.placements_in(settings)) & set(other.plan.placements_in(settings))
            if shared and (plan.kind == "exploration") == (other.plan.kind == "exploration"):
                raise ConflictError(
                    f"The experiment {other.name!r} is already on {min(shared)}. Stop it, or choose another placement."
                )

    def _start_elsewhere(self, name: str) -> None:
        folder = self._shop.folder.path.resolve()
        command = [sys.executable, "-m", "endcap", "experiment", "start", str(folder), name]
        environment = {**os.environ, **({DATABASE_URL: self._database_url} if self._database_url else {})}
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        Thread(target=subprocess.Popen(command, env=environment, **quiet).wait, daemon=True).start()

    @contextmanager
    def _changing(
        self, name: str, author: str | None, *states: str
    ) -> Iterator[tuple[Experiment, dict[str, Any]]]:
        with self._shop.store.transaction():
            experiment, changes = self._in_state(name, *states), dict[str, Any]()
            yield experiment, changes
            self._put(experiment.model_copy(update=changes), author)

    def _put(self, experiment: Experiment, author: str | None) -> None:
        self._shop.store.documents.put(EXPERIMENT, experiment.name, experiment.to_dict(), author=author)

    def _in_state(self, name: str, *states: str) -> Experiment:
        if (experiment := self._experiment(name)).state not in states:
            raise ConflictError(
                f"The experiment {name!r} is {experiment.state}, and this needs it {' or '.join(states)}."
            )
        return experiment

    def _experiment(self, name: str) -> Experiment:
        return Experiment.parse(self._document(name).body)

    def _document(self, name: str) -> Document:
        documents = {each.name: each for each in self._shop.store.documents.all(EXPERIMENT)}
        if name not in documents:
            raise NotFoundError(f"There is no experiment {name!r}.{did_you_mean(name, documents)}")
        return documents[name]

    def _entry(self, document: Document) -> Entry:
        body = {name: value for name, value in document.body.items() if name != "final"}
        return body | {
            "kind": body["plan"]["kind"],
            "started": body["stages"][0]["at"] if body["stages"] else None,
            "problem": body["problem"] or self._shop.running.problems.get(document.name),
            "withdrawn": body.get("withdrawn", {}),
            "not_serving": self._not_serving(Experiment.parse(body)) if body["winner"] else None,
            "version": document.version,
        }

    def _not_serving(self, experiment: Experiment) -> str | None:
        """Say why shoppers no longer get the variant that was promoted, or return None if they do."""
        engine, plan = self._shop.engine, experiment.plan
        variant = plan.variant(str(experiment.winner))
        try:
            missing = missing_from(engine, plan, variant)
        except ConfigError as error:  # its placement has been deleted
            return str(error)
        said = [_CHANGED_SINCE[each] for each in missing]
        own = [engine.settings.placements.get(each) for each in plan.placements_in(engine.settings)]
        if "model" in missing and all(each and each.model == variant.model for each in own):
            said.append("It is still the chosen model, so the next training brings it back.")
        return " ".join(said) or None

    def list(self) -> Entries:
        """Return every experiment's plan and state."""
        return [self._entry(each) for each in self._shop.store.documents.all(EXPERIMENT)]


def _moment(at: float | None) -> float:
    return time() if at is None else min(at, time())
