"""The experiments in force, as engines that are ready to answer."""

from collections.abc import Iterable

from endcap.engine.engine import Engine
from endcap.errors import EndcapError, Problem
from endcap.experiments.assignment import Bucketer, experiment_key
from endcap.experiments.interleaving import keeping_order
from endcap.experiments.plans import Experiment
from endcap.experiments.variants import variant_engine
from endcap.store.records import Document


class RunningExperiment:
    """One experiment at its latest stage, with an engine for each variant."""

    def __init__(self, experiment: Experiment, engine: Engine) -> None:
        plan, stage = experiment.plan, experiment.stages[-1]
        self.experiment, self.name = experiment, experiment.name
        self.kind, self.traffic = plan.kind, stage.traffic
        self.key = experiment_key(experiment.name, experiment.started)
        self.placements = plan.placements_in(engine.settings)
        self.variants = list(plan.variants)
        self.engines = {
            name: variant_engine(engine, each, self.placements)
            for name, each in plan.variants.items()
            if name not in experiment.withdrawn
        }
        self.off = {name for name, each in plan.variants.items() if each.off}
        self.bucketer = Bucketer(self.key, [stage.split[name] for name in self.variants] or [1])
        interleaved = self.placements if plan.kind == "interleaving" else ()
        self.drafted = {placement: keeping_order(engine, placement) for placement in interleaved}
        for each in (engine, *self.engines.values()):
            for placement in self.placements:
                each.pipeline(placement)


class RunningExperiments:
    """Every running experiment, by placement.

    One that no longer fits the engine, as after a rollback, pauses as a whole, so that its split stays true.
    """

    def __init__(self, engine: Engine, documents: Iterable[Document] = ()) -> None:
        self.engine = engine
        self.comparing: dict[str, RunningExperiment] = {}  # by placement, like the next
        self.exploring: dict[str, RunningExperiment] = {}
        self.problems: dict[str, str] = {}
        for document in documents:
            if document.body["state"] != "running":
                continue
            try:
                running = RunningExperiment(Experiment.parse(document.body), engine)
            except EndcapError as error:
                self.problems[document.name] = Problem.of("It is paused.", *error.args)
                continue
            own = self.exploring if running.kind == "exploration" else self.comparing
            own.update(dict.fromkeys(running.placements, running))

    @property
    def bandits(self) -> list[RunningExperiment]:
        every = dict.fromkeys([*self.comparing.values(), *self.exploring.values()])
        return [each for each in every if each.kind in ("bandit", "exploration")]
