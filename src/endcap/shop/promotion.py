"""A variant's settings made the shop's own placements and rules, where they can be read, edited and undone."""

from contextlib import suppress
from typing import TYPE_CHECKING

from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError, ConflictError
from endcap.experiments.plans import Experiment, ExperimentVariant
from endcap.experiments.variant_models import open_experiments, put_in_place

if TYPE_CHECKING:
    from endcap.shop.shop import Shop


class _Rehearsed(Exception):
    """Rolls a transaction back."""


def promote(shop: "Shop", experiment: Experiment, name: str, author: str | None) -> None:
    variant, settings = experiment.plan.variant(name), shop.engine.settings
    if variant.off:
        raise ConfigError("To show no recommendations, take the list off the page, and stop the experiment.")
    placements = experiment.plan.placements_in(settings)
    if variant.changes:
        _refuse_changing_a_control(shop, experiment, placements)
    if variant.model:
        # The model must not change if the settings are then refused, nor may the store be locked while it is saved.
        with suppress(_Rehearsed), shop.store.transaction():
            _save_settings(shop, variant, placements, author)
            raise _Rehearsed
        keep = shop.settings.retrain.keep_models
        put_in_place(shop.folder, shop.store, settings, experiment, variant.model, shop.settings.train, keep)
    with shop.store.transaction():
        _save_settings(shop, variant, placements, author)
    shop.refresh()


def _refuse_changing_a_control(shop: "Shop", experiment: Experiment, placements: list[str]) -> None:
    """Another comparison's control is the placement as it is, and so is that of a placement built on it."""
    settings = shop.engine.settings
    for other in open_experiments(shop.store):
        if other.name == experiment.name or other.plan.kind == "exploration":
            continue
        for placement in other.plan.placements_in(settings):
            if placement in placements or settings.kind_of(placement) in placements:
                raise ConflictError(
                    f"The experiment {other.name!r} is under way on {placement}, and this would change what it "
                    "compares with. Stop it first, or promote this one when it has ended."
                )


def _save_settings(
    shop: "Shop", variant: ExperimentVariant, placements: list[str], author: str | None
) -> None:
    settings, rules = shop.engine.settings, {entry.name: entry.body for entry in shop.rules.list()}
    own = {entry.name: entry.body for entry in shop.placements.list()}
    if changes := variant.model_dump(mode="json", include={"model", "diversity"}, exclude_none=True):
        for placement in placements:
            shop.placements.save(placement, own.get(placement, {}) | changes, author, model_follows=True)
    staying, saved = set(), {}  # each rule is saved once, so that one undo takes it back
    for name in rules.keys() & {*variant.without_rules, *(rule.name for rule in variant.rules)}:
        applies = rules[name].get("placements") or dict.fromkeys([*PLACEMENTS, *settings.placements])
        elsewhere = [each for each in applies if each not in placements]
        if rules[name].get("enabled", True) and elsewhere:
            staying.add(name)
            if inherited := [each for each in placements if settings.kind_of(each) in elsewhere]:
                raise ConfigError(
                    f"{inherited[0]!r} is built on {settings.kind_of(inherited[0])!r}, and so keeps its rule {name!r}. "
                    "Change that rule's placements by hand, and stop the experiment."
                )
        saved[name] = rules[name] | ({"placements": elsewhere} if elsewhere else {"enabled": False})
    for rule in variant.rules:
        here = [each for each in placements if rule.acts_on(each, settings.kind_of(each))]
        if here:
            name = f"{rule.name} on {here[0]}" if rule.name in staying else rule.name
            saved[name] = rule.model_dump(mode="json", exclude_unset=True) | {
                "name": name,
                "placements": here,
            }
    for name, body in saved.items():
        shop.rules.save(name, body, author)
