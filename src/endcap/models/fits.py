"""Models fitted on one dataset, each only once however many callers want it."""

import json

from endcap.data.dataset import Dataset
from endcap.models.base import Model
from endcap.models.registry import ModelSpec, create, spec_of


class Fits:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._fitted: dict[str, Model] = {}

    def __call__(self, spec: ModelSpec) -> Model:
        model = create(spec)
        key = json.dumps(spec_of(model), sort_keys=True)
        if key not in self._fitted:
            self._fitted[key] = model.fit(self.data)
        return self._fitted[key]
