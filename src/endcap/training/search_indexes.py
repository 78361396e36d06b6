"""Approximate search for the models of an engine that scan the whole catalogue."""

from collections.abc import Iterable, Iterator

from endcap.data.dataset import Dataset
from endcap.engine.manifest import ApproximateSearchReport, IndexReport
from endcap.errors import ConfigError
from endcap.models.approximate import PROMISED_RECALL, add_ivf_index
from endcap.models.base import Model
from endcap.models.factors import FactorModel

_LARGE_SHOP = 2_000_000  # events; a smaller shop is searched exactly unless it asks


def add_indexes(models: Iterable[Model], data: Dataset, approximate: bool | None) -> ApproximateSearchReport:
    """Give the models that gain by it an index, in place, and return how each index measured up."""
    indexes: list[IndexReport] = []
    notes = []
    wanted = data.n_events >= _LARGE_SHOP if approximate is None else approximate
    for model in dict.fromkeys(_factor_models(models)) if wanted else ():
        try:
            measured = add_ivf_index(model, data, bool(approximate))
            indexes += [IndexReport(model=model.name, **figures) for figures in measured]
        except ConfigError as missing:
            if approximate:
                raise
            notes.append(f"{model.name} searches every product, which is slow at this size. {missing}")
    for index in indexes:
        recall = f"finds {index.recall:.1%} of the exact top 10"
        if index.used:
            notes.append(f"{index.model} searches approximately, and {recall}.")
        elif index.recall < PROMISED_RECALL:
            notes.append(f"{index.model} searches exactly, since its approximate index only {recall}.")
    return ApproximateSearchReport(indexes=indexes, notes=notes)


def _factor_models(models: Iterable[Model]) -> Iterator[FactorModel]:
    for model in models:
        if isinstance(model, FactorModel):
            yield model
        yield from _factor_models(model.parts.values())
