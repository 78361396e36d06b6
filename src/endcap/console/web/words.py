"""endcap's terms, as a merchandiser would say them."""

from collections.abc import Mapping
from typing import Any

from endcap.experiments.reporting.labels import MONEY
from endcap.merchandising.settings import Diversity

PLACEMENTS = {
    "home": ("Home page", "What this shopper is likeliest to want next."),
    "discover": ("Something new", "Only products that this shopper has not met before."),
    "buy_again": ("Buy again", "Their own products that are due."),
    "similar": ("Similar products", "Alternatives to the product being looked at."),
    "together": ("Bought together", "What is bought with the product far more often than by chance."),
    "cart": ("Goes with", "What goes with the cart, or with the product being looked at."),
    "trending": ("Trending", "What is selling faster than usual."),
    "search": ("Search", "Matching products, ordered for this shopper."),
    "rank": ("Listing", "Every product of a category page, in this shopper's order."),
    "recently_viewed": ("Recently viewed", "What this shopper has looked at, newest first."),
    "new_arrivals": ("New arrivals", "The newest products, in this shopper's order."),
}
ACTIONS = {
    "boost": ("Boost", "Show them higher"),
    "bury": ("Bury", "Show them lower"),
    "pin": ("Pin", "Fix one in a position"),
    "block": ("Block", "Never show them"),
    "filter": ("Only show", "Show nothing else"),
    "cap": ("Limit", "At most so many"),
    "quota": ("Guarantee", "At least so many"),
    "collection": ("Collection", "Keep them together"),
    "sponsored": ("Sponsor", "Labelled, paid slots"),
    "new": ("New arrivals", "Keep slots for them"),
}
SIGNALS = {"margin": "margin", "overstock": "overstock", "promotion": "being on promotion"}
EVENTS = {
    "purchase": "Bought",
    "cart": "Added to cart",
    "cart_remove": "Removed from cart",
    "wishlist": "Saved",
    "click": "Clicked",
    "view": "Viewed",
    "rating": "Rated",
    "return": "Returned",
    "dismiss": "Not interested",
    "impression": "Was shown",
    "search": "Searched",
}
MEASURES = {
    "hit_rate": ("Lists with something later chosen", ".1%"),
    "ndcg": ("Accuracy (NDCG)", ".3f"),
    "revenue": ("Value of what was later chosen, a list", MONEY),
    "margin": ("Margin on what was later chosen, a list", MONEY),
    "margin_shown": ("Average margin of what is shown", ".1%"),
    "coverage": ("Share of the range shown", ".1%"),
}
OBJECTIVES = {
    "purchases": "More purchases",
    "revenue": "More revenue",
    "margin": "More margin",
    "engagement": "More clicks and views",
    "discovery": "More discovery",
}
COLUMNS = {
    "user_id": "Customer",
    "email": "E-mail",
    "visitor_id": "Visitor",
    "session_id": "Visit",
    "order_id": "Order",
    "item_id": "Product id",
    "variant_id": "Variant id",
    "group_id": "Product group",
    "sku": "SKU",
    "title": "Product name",
    "timestamp": "Date",
    "event": "Kind of event",
    "created_at": "Date added",
    "image_url": "Picture address",
    "url": "Page address",
}
USUAL_COLUMNS = {
    "events": ["user_id", "order_id", "item_id", "title", "timestamp", "quantity", "price"],
    "items": ["item_id", "title", "category", "price", "stock", "image_url"],
    "users": ["user_id"],
}
SETBACKS = {
    "held back": "The last retraining was held back",
    "failed": "The last training failed",
    "interrupted": "The last training was interrupted",
}
EXPERIMENTS = {
    "ab": "A/B test",
    "interleaving": "Interleaving",
    "bandit": "Bandit",
    "exploration": "Exploration",
}
CHANGES = {
    "model": ("Another model", "Does it choose better?", "models"),
    "rule": ("A rule", "With it, or without it", "rules"),
    "variety": ("More or less variety", "How alike a list may be", "collection"),
    "off": ("Hold out some shoppers", "What do the lists add?", "block"),
    "explore": ("Explore new products", "Find which of them sell", "new"),
}
# These names are never plain words, so they can be told apart in a sentence.
COINED_MODELS = {
    "als": "Shared tastes",
    "item-knn": "Products with the same buyers",
    "cooccurrence": "Bought together",
    "ease": "What each purchase leads to",
    "item2vec": "Products in like company",
    "cold-start": "The visit first, then their orders",
    "buy-again": "Their own past purchases",
    "popular-by-category": "Bestsellers of the category",
    "rp3beta": "Niche products with the same buyers",
}
MODELS = COINED_MODELS | {
    "auto": "Best for this shop",
    "content": "Alike in name and description",
    "popular": "Bestsellers",
    "ranker": "Every signal together",
    "weighted": "A blend of models",
    "transitions": "What shoppers go on to",
    "forecast": "What like shoppers chose lately",
    "similar": "The same kind of product",
    "together": "Bought together beyond chance",
    "trending": "Rising sales",
    "search": "Words and sales",
}
VERDICTS = {
    "better": ("good", "The change is better"),
    "worse": ("bad", "The change is worse"),
    "undecided": ("", "No winner yet"),
    "invalid": ("warn", "These results cannot be trusted"),
    None: ("", "Too early to tell"),
}
NEXT_STEPS = {
    "better": "Promote it to give it to every shopper.",
    "worse": "Stop the experiment to keep the lists as they are.",
    "undecided": "Leave it running. It is safe to look every day, and to act as soon as there is a verdict.",
    "invalid": "Stop the experiment, fix the cause, and start a new one.",
    None: "Shoppers count from the first list that they are shown.",
}
_STAGES = {
    "price_spread": "Mixing high and low prices (built in)",
    "serendipity": "Something different (built in)",
    "exploration": "Exploring new products",
}


def placement(name: str) -> str:
    return PLACEMENTS[name][0] if name in PLACEMENTS else "Every list" if name == "all" else name


def model(name: str) -> str:
    """One that a data scientist chose goes by the name that they know."""
    return MODELS.get(name, name)


def author(name: str | None) -> str:
    """Who made a change. One that came through the API may name nobody."""
    return "The API" if name is None else "Someone here" if name == "console" else name


def stage(name: str) -> str:
    """A rule, or another stage that places products."""
    return _STAGES.get(name, name)


def variant(settings: Mapping[str, Any]) -> str:
    """What an experiment's variant shows."""
    added = [rule["name"] for rule in settings.get("rules", ())]
    spec = settings.get("model")
    changes = [
        *(f"with the rule “{name}”" for name in added),
        *(f"without the rule “{name}”" for name in settings.get("without_rules", ()) if name not in added),
    ]
    if spec:
        changes.append(f"chosen by the model “{model(spec['name'] if isinstance(spec, Mapping) else spec)}”")
    if diversity := settings.get("diversity"):
        changes.append(f"with a variety of {100 * Diversity(**diversity).dial:.0f}")
    return "no lists" if settings.get("off") else f"the lists {', '.join(changes) or 'unchanged'}"


def column(name: str) -> str:
    return COLUMNS.get(name) or name.replace("_", " ").capitalize()


def event(kind: str) -> str:
    return EVENTS.get(kind) or kind.replace("_", " ").capitalize()
