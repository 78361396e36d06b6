"""Models fitted on one dataset, each only once however many callers want it."""

import json

from endcap import progress
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.models.base import Model
from endcap.models.registry import ModelSpec, create, spec_of


class Fits:
    """A cache of fitted models: calling it with a spec fits that model on `data`, the first time."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._fitted: dict[str, Model] = {}

    def __call__(self, spec: ModelSpec) -> Model:
        model = create(spec)
        key = _key(model)
        if key not in self._fitted:
            self._fitted[key] = model.fit_sharing(self.data, self)
        return self._fitted[key]

    def keep(self, model: Model) -> None:
        """Add a model that is already fitted on this data."""
        self._fitted[_key(model)] = model


def updated(model: Model, change: DataChange) -> Model:
    """`model.updated(change)`, once for all that have its settings. Only a new fit forgets a person."""
    if (key := _key(model)) not in change.memo:
        progress.report(f"Updating {model.name}")
        afresh = change.forgets and not model.parts  # the parts pass through here in their turn
        change.memo[key] = model.refitted(change.data) if afresh else model.updated(change)
    return change.memo[key]


def _key(model: Model) -> str:
    return json.dumps(spec_of(model), sort_keys=True)
