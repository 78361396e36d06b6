"""From a dataset to an engine: choose the models, backtest the choice, and fit on the whole history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from endcap import compute, progress
from endcap.compute.precompile import compiling_on_all_cores
from endcap.data.dataset import Dataset
from endcap.data.placements import POLICIES, TRAINED_PLACEMENTS
from endcap.data.splits import Split
from endcap.engine.engine import Engine
from endcap.engine.manifest import Manifest, PlacementScore, RankerReport, TrainRequest
from endcap.engine.modes import with_stored_lists
from endcap.engine.settings import EngineSettings
from endcap.engine.summary import shown_name
from endcap.errors import ConfigError
from endcap.models.approximate import check_installed
from endcap.models.base import Model
from endcap.models.fits import Fits
from endcap.models.popularity import Popular
from endcap.models.registry import ModelSpec, create, spec_of
from endcap.ranking.objectives import item_values
from endcap.ranking.ranker import Ranker
from endcap.ranking.store import FeatureStore
from endcap.ranking.windows import TrainingConfig
from endcap.training.backtest import Backtest
from endcap.training.scorecard import scorecard
from endcap.training.search_indexes import add_indexes
from endcap.training.selection import CHOSEN_BY_BACKTEST, Selection, backtest_on, select_models
from endcap.training.settings import TrainSettings
from endcap.training.single_models import FEWEST_CASES, PHASE_NOTES, phase_of, winning_baseline
from endcap.training.sizing import check_memory, sample_of

AUTO = "auto"
_NAMED_MODEL_SERVES = [kind for kind, policy in POLICIES.items() if policy.takes_named_model]


def train(
    data: Dataset,
    model: ModelSpec = AUTO,
    *,
    settings: EngineSettings | None = None,
    objective: str | None = None,
    budget: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    approximate: bool | None = None,
    backtest: bool | None = None,
    placements: Sequence[str] | None = None,
    sources: Sequence[ModelSpec] | None = None,
    features: Sequence[ModelSpec] | None = None,
    **unknown: object,
) -> Engine:
    """Choose, backtest and fit a model for every placement.

    Args:
        model: "auto", or a model to serve home, discover, cart and similar. A placement's own `model` outranks it.
        settings: The shop's placements and rules.
        objective: "purchases" (the default), "revenue", "margin", "engagement" or "discovery".
        budget: Seconds for tuning. By default it follows the data's size.
        seed: Fixes every random choice; by default 0.
        threads: By default, every core.
        approximate: Search factor models approximately. By default, where a large shop gains by it.
        backtest: False skips the figures that `train` prints, and the time that they take.
        placements: The kinds of list to choose for and backtest. The others get a default model.
        sources: Models that the ranker also retrieves candidates from. Their scores are features too.
        features: Subclasses of `endcap.ranking.FeatureBlock` that the ranker also reads.
        unknown: Refused, with the nearest name.
    """
    if not isinstance(data, Dataset):
        raise ConfigError(
            f"train takes a Dataset, not a {type(data).__name__}. Make one with endcap.read(...)."
        )
    options = {
        "objective": objective,
        "budget": budget,
        "seed": seed,
        "threads": threads,
        "approximate": approximate,
        "backtest": backtest,
        "placements": placements,
        "sources": sources,
        "features": features,
    }
    given = {name: value for name, value in options.items() if value is not None}
    return _train(data, model, settings or EngineSettings(), TrainSettings.parse(given | unknown, "train"))


def _train(data: Dataset, model: ModelSpec, settings: EngineSettings, options: TrainSettings) -> Engine:
    item_values(data, options.objective)  # refuses an objective that the data cannot measure
    choices = _UserChoices.of(data, model, settings, options)
    for spec in (*options.sources, *options.features):
        create(spec).check(data)
    if options.approximate:
        check_installed()
    stored_slots = sum(own.depth for own in settings.placements.values() if own.mode != "live")
    names_ranker = any(isinstance(create(spec), Ranker) for spec in choices.named.values())
    check_memory(data, stored_slots, has_ranker=names_ranker or bool(choices.open_kinds))
    with compute.limit_threads(options.threads), compiling_on_all_cores(model == AUTO):
        sample = sample_of(data, options.seed)  # only the final fit of a large shop reads everything
        selection, scores = _select_and_test(sample, choices, options)
        if selection.ranked and selection.config.splitter.is_random:
            selection.examples = selection.config.gather(
                sample, list(selection.examples), known=selection.examples
            )
        selection.train_rankers(selection.config.effort)
        selection.examples.clear()  # the final fit of a large shop needs the room
        progress.report("Refitting on the whole history")
        fits = Fits(data)
        models = choices.fit(selection, fits, selection.feature_store(fits))
        manifest = Manifest(
            asked=_request(model, options),
            phase=phase_of(sample),
            held_out=selection.config.splitter.describe(),
            backtest=scores,
            ranker=_ranker_reports(selection, models),
            search=add_indexes(models.values(), data, options.approximate),
            notes=_notes(selection, data),
        )
        return with_stored_lists(Engine(data, models, Popular().fit(data), settings, manifest))


@dataclass(frozen=True)
class _UserChoices:
    """Which placements have a model that the user named, and which are left to `auto`."""

    named: dict[str, ModelSpec]  # by placement
    automatic: dict[str, str]  # the kind of each placement that asks for `auto` itself
    open_kinds: set[str]  # those that `auto` has to choose a model for

    @staticmethod
    def of(
        data: Dataset, model: ModelSpec, settings: EngineSettings, options: TrainSettings
    ) -> "_UserChoices":
        """A model that cannot serve the data says so here, before any work starts."""
        named: dict[str, ModelSpec] = {} if model == AUTO else dict.fromkeys(_NAMED_MODEL_SERVES, model)
        automatic = {}
        for placement, own in settings.placements.items():
            if own.model == AUTO:
                automatic[placement] = settings.model_kind_of(placement)
                named.pop(placement, None)
            elif own.model is not None:
                named[placement] = own.model
        for placement, spec in named.items():
            unfitted = create(spec)
            unfitted.check(data)
            takes_seed = "seed" in unfitted.Config.model_fields and "seed" not in spec_of(unfitted)
            if isinstance(unfitted, Ranker):
                kind = settings.model_kind_of(placement)
                own_parts = options.model_dump(include={"sources", "features"}, exclude_unset=True)
                named[placement] = unfitted.unfitted(kind=kind, objective=options.objective, **own_parts)
            elif takes_seed and options.seed:
                named[placement] = unfitted.unfitted(seed=options.seed)
        open_kinds = set(automatic.values())
        if model == AUTO:
            open_kinds |= set(options.placements) - named.keys()
        return _UserChoices(named, automatic, open_kinds)

    def fit(self, selection: Selection, fits: Fits, store: FeatureStore | None) -> dict[str, Model]:
        """Fit the model of every placement, the built-in ones first."""
        selected = selection.models(fits, store)
        models = selected | {placement: fits(spec) for placement, spec in self.named.items()}
        models |= {placement: selected[kind] for placement, kind in self.automatic.items()}
        return {placement: models[placement] for placement in (*TRAINED_PLACEMENTS, *models)}


def _select_and_test(
    data: Dataset, choices: _UserChoices, options: TrainSettings
) -> tuple[Selection, list[PlacementScore]]:
    """Put the last window aside, choose on what came before it, and score the choice on it."""
    config = replace(
        TrainingConfig.suited_to(data, options.seed),
        any_interest=options.objective == "engagement",
        own_sources=options.sources,
        own_features=options.features,
    )
    split = _printed_split(data, config, choices) if options.backtest else None
    selection = select_models(config, split.train if split else data, options, choices.open_kinds)
    for kind in choices.named.keys() - choices.open_kinds:
        selection.singles.pop(kind, None)
    if split is None:
        return selection, []
    backtest = backtest_on(split, data, options)
    store = selection.feature_store(backtest.fits)
    models, scores = choices.fit(selection, backtest.fits, store), []
    for kind in options.placements:
        rows = scorecard(backtest, models, kind)
        lost = any(row.verdict == "worse" and row.who is None for row in rows)
        if lost and kind in choices.named:
            rows = [_blaming_the_model(row) for row in rows]
        elif lost and kind in choices.open_kinds and _fall_back(selection, kind, models[kind], backtest):
            models = choices.fit(selection, backtest.fits, store)
            rows = scorecard(backtest, models, kind)
        scores += rows
    selection.add_examples(split, store)
    return selection, scores


def _fall_back(selection: Selection, kind: str, model: Model, backtest: Backtest) -> bool:
    """Give a placement its baseline, if the chosen model clearly lost to that on the latest days."""
    if kind not in CHOSEN_BY_BACKTEST or len(backtest.cases(kind)) < FEWEST_CASES:
        return False
    if baseline := winning_baseline(kind, backtest.score(kind, model), backtest):
        selection.replace_model(kind, baseline)
        name = create(baseline).name
        loser, winner = shown_name(model), name
        if loser == winner:
            loser, winner = "the order by likeness", "the order by sales"
        selection.notes.append(f"For {kind}, {loser} clearly lost to {winner}, which serves instead.")
    return baseline is not None


def _blaming_the_model(row: PlacementScore) -> PlacementScore:
    advice = f"The model {row.model!r} was chosen by name. Leave the choice to 'auto'."
    return row.model_copy(update={"advice": advice}) if row.verdict == "worse" else row


def _printed_split(data: Dataset, config: TrainingConfig, choices: _UserChoices) -> Split | None:
    """None where there is nothing to hide, or too little would be left for a named model."""
    split = next(config.splitter.windows(data, config.seed), None)
    if split is None or any(create(spec).obstacle(split.train) for spec in choices.named.values()):
        return None
    return split


def _request(model: ModelSpec, options: TrainSettings) -> TrainRequest:
    lasting = options.model_dump(
        mode="json", exclude_unset=True, exclude={"threads", "backtest", "placements"}
    )
    return TrainRequest(model=model if isinstance(model, str) else spec_of(create(model)), train=lasting)


def _ranker_reports(selection: Selection, models: dict[str, Model]) -> dict[str, RankerReport]:
    return {
        placement: RankerReport(
            lift=selection.lifts.get(placement), recall=model.source_recall(), dropped=model.dropped_sources()
        )
        for placement, model in models.items()
        if isinstance(model, Ranker) and placement != "buy_again"
    }


def _notes(selection: Selection, data: Dataset) -> list[str]:
    sample, objective = selection.config.data, selection.settings.objective
    phase = phase_of(sample)
    notes = [PHASE_NOTES[phase]] if phase in PHASE_NOTES else list(selection.notes)
    if objective not in ("purchases", "engagement") and not selection.ranked:
        notes.append(f"Only the ranker orders by {objective}; here the objective just chose among models.")
    if (selection.settings.sources or selection.settings.features) and not selection.ranked:
        notes.append(
            "Only the ranker reads your own sources and features, and `auto` chose it for no placement."
        )
    if sample is not data:
        notes.append(
            f"Models were chosen and backtested on a sample of people with {sample.n_events:,} events, "
            "and then fitted on all of them."
        )
    return notes
