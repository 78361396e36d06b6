"""Why an item is in a list, as data and as a sentence that the shop can reword or translate."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from string import Formatter
from typing import Any

from pydantic import field_validator

from endcap.catalogue.assortment import Assortment
from endcap.data.events import CART, CLICK, PICK, PICK_CATEGORY, PURCHASE, RATING, VIEW, WISHLIST
from endcap.errors import did_you_mean
from endcap.models.base import Why
from endcap.options import Options

TEMPLATES = {
    "together": "Often chosen with {source}",
    "because_bought": "Because you bought {source}",
    "because_carted": "Because you put {source} in your cart",
    "because_saved": "Because you saved {source}",
    "because_liked": "Because you liked {source}",
    "because_viewed": "Because you viewed {source}",
    "because_picked": "Because you picked {source}",
    "because_picked_category": "Because you picked {category}",
    "because_noticed": "Because of your interest in {source}",
    "resembles": "Similar to {source}",
    "again_bought": "You bought this before",
    "again_carted": "You put this in your cart before",
    "again_saved": "You saved this",
    "again_liked": "You liked this",
    "again_viewed": "You viewed this",
    "again_picked": "You picked this",
    "again_noticed": "You showed interest in this",
    "popular": "Popular in the shop",
    "popular_in_category": "Popular in {category}",
    "trending": "More popular than usual",  # views and ratings count too, so it need not be selling
    "top_rated": "Rated highly by customers",
    "people_like_you": "Chosen by customers with similar tastes",
    "same_group": "Popular with customers like you",
    "matches": "Matches your search",
    "new": "New in the shop",
    "catalogue": "More from the shop",
    "suggested": "Suggested for you",  # where the true reason would name something hidden or sensitive
    "editorial": "Picked by the shop",
    "sponsored": "Sponsored",
    # The titles of a page's rows.
    "row_for_you": "Picked for you",
    "row_popular": "Popular in the shop",
    "row_because_bought": "Because you bought {source}",
    "row_because_viewed": "Because you viewed {source}",
    "row_trending": "Trending now",
    "row_trending_in": "Trending in {category}",
    "row_new_for_you": "New for you",
    "row_buy_again": "Buy again",
    "row_similar": "Similar products",
    "row_together": "Often bought together",
    "row_cart": "Goes well with these",
    "row_recently_viewed": "Recently viewed",
    "row_new_arrivals": "New arrivals",
}
LANGUAGES = ("da", "de", "es", "fr", "it", "nl", "pl", "pt", "sv")  # beside English
_KINDS = [why.name.lower() for why in Why]
_NAME_A_SOURCE = frozenset(_KINDS[: Why.AGAIN + 1])
_VERBS = {
    PURCHASE: "bought",
    CART: "carted",
    WISHLIST: "saved",
    RATING: "liked",
    VIEW: "viewed",
    CLICK: "viewed",
    PICK: "picked",
}


class ReasonSettings(Options):
    language: str = "en"  # unless the request's context has a `language`, or its market names one
    templates: dict[str, dict[str, str]] = {}  # noqa: RUF012  # by language, then by name

    @field_validator("templates")
    @classmethod
    def _fit_their_names(cls, given: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for name, text in (each for templates in given.values() for each in templates.items()):
            if name not in TEMPLATES:
                raise ValueError(f"There is no template {name!r}.{did_you_mean(name, TEMPLATES)}")
            if not text.strip():
                raise ValueError(f"The template {name!r} is empty")
            if not _blanks(text) <= (known := _blanks(TEMPLATES[name])):
                allowed = " and ".join(f"{{{blank[0]}}}" for blank in known) or "nothing"
                raise ValueError(f"The template {name!r} may have {allowed} in braces")
        return {_tag(language): templates for language, templates in given.items()}

    def templates_for(
        self, context: Mapping[str, Any] | None, market: str | None = None
    ) -> Mapping[str, str]:
        """Return the templates in the nearest language: the context's fr-CA, then fr, the market's, the shop's."""
        language, known = context.get("language") if context else None, self._languages
        for asked in (language, market):
            if asked and ((tag := _tag(str(asked))) in known or (tag := tag.partition("-")[0]) in known):
                return self._in_language(tag)
        return self._in_language(self._own)

    @cached_property
    def _own(self) -> str:
        return _tag(self.language)

    @cached_property
    def _languages(self) -> frozenset[str]:
        return frozenset({"en", self._own, *LANGUAGES, *self.templates})

    @cached_property
    def _resolved(self) -> dict[str, Mapping[str, str]]:
        return {}

    def _in_language(self, language: str) -> Mapping[str, str]:
        """Every template: the shop's own wording, else the shipped one, else that of the shop's language."""
        if (found := self._resolved.get(language)) is None:
            merged = dict(TEMPLATES)
            for tag in (language,) if language.startswith("en") else (self._own, language):
                base = tag.partition("-")[0]
                merged |= shipped(base) | self.templates.get(base, {}) | self.templates.get(tag, {})
            found = self._resolved[language] = merged
        return found


def shipped(language: str) -> dict[str, str]:
    """Return endcap's model-written translation of the templates, or nothing if it has none."""
    if language not in LANGUAGES:
        return {}
    return tomllib.loads((files(__package__) / "translations" / f"{language}.toml").read_text("utf-8"))


def _tag(language: str) -> str:
    return language.lower().replace("_", "-")


def _blanks(template: str) -> set[tuple[str | None, ...]]:
    return {tuple(blank) for _, *blank in Formatter().parse(template) if blank[0] is not None}


@dataclass(slots=True)
class Reason:
    kind: str
    text: str
    item_id: str | None = None  # the product that it rests on
    category: str | None = None  # or the category
    template: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "item_id": self.item_id,
            "category": self.category,
            "template": self.template,
        }


def plain_reason(kind: str, templates: Mapping[str, str]) -> Reason:
    return Reason(kind, templates[kind].format(), None, None, kind)


def reason_for(
    item: int,
    why: int,
    source: int,
    event: int,
    products: Assortment,
    templates: Mapping[str, str],
) -> Reason:
    """`why` and `source` are a model's evidence; `event` is the kind of the person's event with the source."""
    kind = name = _KINDS[why]
    if source < 0 and kind != "popular_in_category":
        return plain_reason("catalogue" if kind in _NAME_A_SOURCE else kind, templates)
    named = item if source < 0 else source
    if source < 0 or event == PICK_CATEGORY:
        if not (category := products.value("category", named)):
            return plain_reason("catalogue", templates)
        if source >= 0:
            kind, name = "picked_category", "because_picked_category"
        return Reason(kind, templates[name].format(category=category), None, category, name)
    if kind in ("also_liked", "again"):
        if event < 0:
            return plain_reason("suggested", templates)
        name = f"{'again' if kind == 'again' else 'because'}_{_VERBS.get(event, 'noticed')}"
    text = templates[name]
    if "{" in text or "}" in text:
        text = text.format(source=products.titles[source])
    return Reason(kind, text, products.ids[source], None, name)
