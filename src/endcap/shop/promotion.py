"""A variant's settings made the shop's own placements and rules, where they can be read, edited and undone."""

from contextlib import suppress
from typing import TYPE_CHECKING

from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError, did_you_mean
from endcap.experiments.plans import ExperimentVariant, Plan
from endcap.experiments.variant_models import put_in_place

if TYPE_CHECKING:
    from endcap.shop.shop import Shop


class _Rehearsed(Exception):
    """Rolls a transaction back."""


def promote(shop: "Shop", plan: Plan, name: str, author: str | None) -> None:
    if name not in plan.variants:
        hint = (
            did_you_mean(name, plan.variants) or f" The variants are: {', '.join(plan.variants) or 'none'}."
        )
        raise ConfigError(f"There is no variant {name!r}.{hint}")
    variant, settings = plan.variants[name], shop.engine.settings
    if variant.off:
        raise ConfigError("To show no recommendations, take the list off the page, and stop the experiment.")
    placements = plan.placements_in(settings)
    if variant.model:
        # The model must not change if the settings are then refused, nor may the store be locked while it is saved.
        with suppress(_Rehearsed), shop.store.transaction():
            _save_settings(shop, variant, placements, author)
            raise _Rehearsed
        put_in_place(shop.folder, settings, placements, variant.model, shop.settings.retrain.keep_models)
    with shop.store.transaction():
        _save_settings(shop, variant, placements, author)
    shop.refresh()


def _save_settings(
    shop: "Shop", variant: ExperimentVariant, placements: list[str], author: str | None
) -> None:
    settings, rules = shop.engine.settings, {entry.name: entry.body for entry in shop.rules.list()}
    own = {entry.name: entry.body for entry in shop.placements.list()}
    if changes := variant.model_dump(mode="json", include={"model", "diversity"}, exclude_none=True):
        for placement in placements:
            shop.placements.save(placement, own.get(placement, {}) | changes, author)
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
        here = [
            each for each in placements if {each, settings.kind_of(each)} & set(rule.placements or [each])
        ]
        if here:
            name = f"{rule.name} on {here[0]}" if rule.name in staying else rule.name
            saved[name] = rule.model_dump(mode="json", exclude_unset=True) | {
                "name": name,
                "placements": here,
            }
    for name, body in saved.items():
        shop.rules.save(name, body, author)
