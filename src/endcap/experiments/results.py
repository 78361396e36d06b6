"""What an experiment has shown so far."""

from typing import TYPE_CHECKING, Any

import orjson
import polars as pl

from endcap.data.events import DAY
from endcap.engine.engine import Engine
from endcap.experiments.analysis import analyze
from endcap.experiments.bandit_counts import EXPLORATION, BanditCounts
from endcap.experiments.bandits import TEAM, explorer_of, strategies_of
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.participants import Participants, exposures, participants_of
from endcap.experiments.plans import CONTROL, METRICS, REWARDS, Experiment
from endcap.experiments.reporting.attribution import credited
from endcap.experiments.reporting.journal import Journal
from endcap.experiments.settings import AnalysisSettings, Metric
from endcap.experiments.stats.team_draft import analyze_interleaving

if TYPE_CHECKING:
    from endcap.store.store import Store

Result = dict[str, Any]

_ALWAYS_SHOWN = ("conversion", "add_to_cart", "revenue", "order_value")
_CREDIT_SECONDS = 7 * DAY
_CONTEXTS_SHOWN = 50


def result_of(
    sentence: str, simulated: bool = False, analysis: Result | None = None, arms: Any = None
) -> Result:
    return {
        "simulated": simulated,
        "verdict": analysis and analysis["verdict"],
        "sentence": f"Simulated: {sentence}" if simulated else sentence,
        "analysis": analysis,
        "arms": arms,
    }


def people_of(journal: Journal, experiment: Experiment) -> Participants:
    lists = exposures(journal, experiment, "id")
    left = lists.filter(pl.col("variant").is_in(list(experiment.withdrawn)))
    lists = lists.join(left, on="person", how="anti", maintain_order="left")
    return participants_of(journal, lists, [stage.at for stage in experiment.stages])


def of_test(journal: Journal, experiment: Experiment, metric: Metric, fixed_horizon: bool = False) -> Result:
    cohort = people_of(journal, experiment)
    guardrails = [name for name in dict.fromkeys(experiment.plan.guardrails) if name != metric.name]
    others = [name for name in _ALWAYS_SHOWN if name not in (metric.name, *guardrails)]
    try:
        analysis = analyze(
            cohort.people,
            metric,
            days=cohort.days,
            last_day=max(int((journal.until - experiment.started) // DAY), 0),
            guardrails=[METRICS[name] for name in guardrails],
            others=[METRICS[name] for name in others],
            split=experiment.splits,
            settings=AnalysisSettings(control=CONTROL, fixed_horizon=fixed_horizon),
        )
    except TooEarlyError as error:
        return result_of(str(error), cohort.simulated)
    return result_of(analysis["sentence"], cohort.simulated, analysis)


def of_revenue(journal: Journal, experiment: Experiment) -> Result:
    """`of_test` for the one figure, without the history and the novelty, which take most of its time."""
    cohort, split = people_of(journal, experiment), experiment.splits
    try:
        return result_of("", cohort.simulated, analyze(cohort.totals(), METRICS["revenue"], split=split))
    except TooEarlyError as error:
        return result_of(str(error))


def of_interleaving(
    journal: Journal, experiment: Experiment, metric: Metric, fixed_horizon: bool = False
) -> Result:
    lists, (first, second) = (
        exposures(journal, experiment, "id", "items", "placed_by"),
        experiment.plan.variants,
    )
    lists = lists.filter(~pl.col("person").is_in(journal.opted_out.implode()))
    credits = credited(journal.actions, lists, _CREDIT_SECONDS).filter(
        pl.col("event").is_in(REWARDS[metric.name])
    )
    slots = lists.select("placed_by", item="items").with_row_index("list").explode("item", "placed_by")
    won = credits.select("list", "item").unique().join(slots, on=["list", "item"])
    won = won.group_by(lists["person"].gather(won["list"])).agg(
        a=(pl.col("placed_by") == TEAM + first).sum(), b=(pl.col("placed_by") == TEAM + second).sum()
    )
    people = lists.select("person").unique().join(won, on="person", how="left").fill_null(0)
    simulated, settings = lists["simulated"].any(), AnalysisSettings(fixed_horizon=fixed_horizon)
    try:
        analysis = analyze_interleaving(
            people["a"].to_numpy(), people["b"].to_numpy(), (first, second), settings
        )
    except TooEarlyError as error:
        return result_of(str(error), simulated)
    return result_of(analysis["sentence"], simulated, analysis)


def of_bandit(store: "Store", engine: Engine, experiment: Experiment) -> Result:
    """A bandit gives no verdict: it moves the traffic itself. `chance` is an arm's share of it now."""
    plan = experiment.plan
    (tallies := BanditCounts(experiment, plan.placements_in(engine.settings))).follow(store)
    counts = tallies.counts
    total, words = int(counts["shown"].sum()), METRICS[plan.metric].words
    if plan.kind == EXPLORATION:
        items, own, _, bandit = explorer_of(engine, plan, counts)
        arms = own.with_columns(
            name=pl.Series(items, dtype=pl.String), chance=bandit.weights, retired=bandit.retired
        )
        arms = arms.sort("chance", descending=True, maintain_order=True)
        retired = bandit.retired.sum()
        sentence = (
            f"{len(items):,} products have shared {total:,} exploration slots, and {retired:,} are retired."
        )
    else:
        chooser = strategies_of(plan, counts)
        contexts = (
            counts.group_by("context").agg(pl.col("shown").sum()).sort("shown", "context", descending=True)
        )
        rows = [
            (context, *pair)
            for context in contexts["context"].head(_CONTEXTS_SHOWN)
            for pair in zip(plan.variants, chooser.chances(orjson.loads(context)), strict=True)
        ]
        arms = pl.DataFrame(
            rows, {"context": pl.String, "arm": pl.String, "chance": pl.Float64}, orient="row"
        )
        arms = (
            arms.join(counts, on=["context", "arm"], how="left", maintain_order="left")
            .fill_null(0)
            .rename({"arm": "name"})
        )
        sentence = f"The bandit has served {total:,} lists, and favours each context's best {words}."
    found = arms.with_columns(
        rate=pl.when(pl.col("shown") > 0).then(pl.col("rewarded") / pl.col("shown"))
    ).to_dicts()
    return result_of(
        sentence,
        tallies.simulated,
        arms=[row | {"context": orjson.loads(row.get("context", "{}"))} for row in found],
    )


def incremental(experiment: Experiment, result: Result) -> list[Result]:
    """The revenue that the control's people would not have brought without recommendations."""
    analysis, found = result["analysis"], []
    for comparison in analysis["comparisons"] if analysis and analysis["verdict"] != "invalid" else ():
        revenue = next(each for each in comparison["metrics"] if each["name"] == "revenue")
        ends = [revenue[f"difference{end}"] for end in ("", "_high", "_low")]
        if experiment.plan.variants[comparison["variant"]].off and None not in ends:
            people = analysis["variants"][0]["people"]
            gain, low, high = (-each * people for each in ends)
            sentence = (
                f"Against the hold-out of {experiment.name!r}, recommendations have earned {gain:,.0f} of "
                f"incremental revenue from {people:,} people since it began (between {low:,.0f} and {high:,.0f})."
            )
            about = {"experiment": experiment.name, "placements": list(experiment.plan.placements)}
            said = result_of(sentence, result["simulated"])["sentence"]
            found.append(about | {"revenue": gain, "low": low, "high": high, "sentence": said})
    return found
