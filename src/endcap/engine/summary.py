"""What training found, as a table and sentences, for the command line and for notebooks."""

from collections.abc import Mapping

from endcap.display import Block, Table
from endcap.engine.manifest import Manifest, PlacementScore, RankerReport
from endcap.models.base import Model

_LEAST_RECALL_SHOWN = 0.005
_HOW_SCORED = {
    "trending": "Trending is scored by the share of its top 20 that went on to rise.",
    "together": "For together, chance is the same lists shown beside other products.",
}
_SIMULATED = (
    "Search is scored on made-up queries: a word from the title of something that was later bought. That tests the "
    "order of the results, and not whether shoppers' words find them. Send `search` events to learn from real ones."
)


def summary_blocks(manifest: Manifest, models: Mapping[str, Model], *, verbose: bool = False) -> list[Block]:
    """Return training's notes, each placement's figures, and last what an owner should make of them.

    `verbose` adds what each of the ranker's candidate sources found.
    """
    blocks: list[Block] = [*manifest.notes, *manifest.search.notes]
    if verbose:
        blocks += [_sources(placement, report) for placement, report in manifest.ranker.items()]
    tested = {row.placement for row in manifest.backtest}
    untested = [
        [placement, shown_name(model)] for placement, model in models.items() if placement not in tested
    ]
    if not tested:
        return [*blocks, Table("Models (no backtest)", ("Placement", "Model"), untested)]
    table = Table(
        f"Backtest on {manifest.held_out} (NDCG@10; higher is better)",
        ("Placement", "Model", "Cases", "Score", "95% interval", "Against"),
        [*map(_cells, manifest.backtest), *untested],
    )
    methods = [text for placement, text in _HOW_SCORED.items() if placement in tested]
    methods += [_SIMULATED for row in manifest.backtest if row.simulated]
    return [*blocks, table, *methods, *conclusions(manifest)]


def conclusions(manifest: Manifest) -> list[str]:
    """Return a sentence on the lists that beat their baselines, and one on each that is weak."""
    better = [row for row in manifest.backtest if row.verdict == "better" and not row.simulated]
    gains = [f"{_name(row)} ({_gain(row)})" for row in better]
    lines = [f"Better than the best simple rule: {'; '.join(gains)}."] if gains else []
    for row in manifest.backtest:
        if row.advice:
            how = "worse than" if row.verdict == "worse" else "no better than"
            lines.append(f"Weak: {_name(row)} did {how} {row.rival}. {row.advice}")
    return lines


def shown_name(model: Model) -> str:
    """Return a model's name, looking through the wrapper that serves new customers."""
    return shown_name(model.parts["visit"]) if model.name == "cold-start" else model.name


def _name(row: PlacementScore) -> str:
    return f"{row.placement} for {row.who}" if row.who else row.placement


def _gain(row: PlacementScore) -> str:
    if not (theirs := row.baselines[row.rival].mean):
        return f"{row.rival} had no hits"
    ratio = row.score.mean / theirs
    return f"{ratio:.1f} times {row.rival}" if ratio >= 2 else f"{ratio - 1:+.0%} on {row.rival}"


def _cells(row: PlacementScore) -> list[str]:
    mean, low, high = row.score
    against = ", ".join(f"{name} {score.mean:.3f}" for name, score in row.baselines.items())
    placement = f"{row.placement}, {row.who}" if row.who else row.placement
    placement += ", made-up queries" if row.simulated else ""
    return [placement, row.model, f"{row.cases:,}", f"{mean:.3f}", f"{low:.3f}-{high:.3f}", against]


def _sources(placement: str, report: RankerReport) -> str:
    found = [
        f"{source} {recall:.0%}" for source, recall in report.recall.items() if recall >= _LEAST_RECALL_SHOWN
    ]
    dropped = f" Dropped, as adding nothing: {', '.join(report.dropped)}." if report.dropped else ""
    return f"Later choices that each source proposed for {placement}: {', '.join(found)}.{dropped}"
