"""The kinds of list, and the one table of what differs between them."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from typing import Literal, NamedTuple, get_args

from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE, RATING
from endcap.data.queries import Eligible, Queries
from endcap.data.ragged import Ragged

TrainedKind = Literal["home", "discover", "buy_again", "similar", "together", "cart", "trending", "search"]
PlacementKind = Literal[TrainedKind, "rank", "recently_viewed", "new_arrivals"]
Mode = Literal["live", "precomputed", "hybrid"]

PLACEMENTS: tuple[PlacementKind, ...] = get_args(PlacementKind)
TRAINED_PLACEMENTS: tuple[TrainedKind, ...] = get_args(TrainedKind)  # those with a model of their own
RARE_REPEATS = 0.02  # below this repeat rate, offering people what they already have wastes a slot


class Seeds(Enum):
    """What a list starts from."""

    HISTORY = auto()  # the person's history and visit
    ITEM = auto()  # one product, which a model finds in `Queries.viewed`
    CART = auto()
    QUERY = auto()  # the text of a search
    VIEWS = auto()  # the products that the person has viewed, which are the list itself
    NOTHING = auto()  # the list is the same for everyone


class Excludes(Enum):
    """What a list leaves out, beyond the cart and what the person has refused."""

    NOTHING = auto()
    OWNED = auto()  # what they have bought, in a shop where people rarely buy a product twice
    KNOWN = auto()  # all that they have an event with
    SEEDS = auto()  # the product that the list is about


class Exclusion(Enum):
    """Why one request's list may not hold a product."""

    DISMISSED = auto()
    REFUSED = auto()  # dismissed, returned or rated low
    CART = auto()
    SEED = auto()
    KNOWN = auto()
    OWNED = auto()
    REQUESTED = auto()  # by `exclude`
    EARLIER_PAGE = auto()


class Rest(NamedTuple):
    """How long a product stays down after a purchase: until shortly before the person could need it again."""

    deviations: float  # of their log gaps, by which they may come back sooner than usual
    lead_days: float  # how long before that it is offered
    least_days: float


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How one kind of list is made."""

    seeds: Seeds
    excludes: Excludes = Excludes.NOTHING
    pads: bool = True  # bestsellers fill the slots that the model has nothing for
    only_bought: bool = False  # it holds nothing but the person's own purchases
    rest: Rest | None = None
    # It answers a question, so it has a total, and only stock, blocks and the request itself remove a product.
    is_listing: bool = False
    lists_all: bool = False  # with no `n`, it returns every product that is eligible
    keeps_order: bool = False  # only a rule that names the placement may reorder it
    scored_by: TrainedKind | None = None  # whose model it uses, having none of its own
    follows_sizes: bool = True  # what is sold out in the person's size goes to the end
    guards_sensitive: bool = True  # it hides the sensitive topics that the person has not chosen
    diversity: float = 1.0  # its share of the shop's dial; 0 also switches off price spread and serendipity
    max_per_type: int | None = (
        None  # except of a set that the cart has begun; the shop's own setting outranks it
    )
    popularity_damping: float = 0.0  # a ranker's score is multiplied by the rank by sales to this power
    modes: tuple[Mode, ...] = get_args(Mode)
    takes_named_model: bool = False  # `train(model=...)` chooses its model
    ordered_by: PlacementKind | None = (
        None  # whose model orders its candidates for the person, if its own cannot
    )
    taste_weight: float = 0.5  # that model's favourite candidate beats one that scores up to 50% higher
    cold_note: str | None = None  # what an answer says when the request has no known seed
    no_score_note: str | None = None  # why a list that is never padded lacks a product
    row_title: str = "row_for_you"  # the template of its title on a page
    category_row_title: str | None = None  # the same, for a row about the person's top category
    fallback_row_title: str | None = None  # the same, for a fallback list; with none, that row is left out

    @property
    def is_about_products(self) -> bool:
        """Whether it starts from the products that the request names."""
        return self.seeds in (Seeds.ITEM, Seeds.CART)

    @property
    def predicts_next(self) -> bool:
        """Whether it ranks the whole range by what the person will want next."""
        return self.seeds is Seeds.HISTORY and not self.only_bought


_COLD_USER = "Nothing is known of this shopper yet, so this is a fallback list."

POLICIES: dict[str, Policy] = {
    "home": Policy(
        seeds=Seeds.HISTORY,
        excludes=Excludes.OWNED,
        rest=Rest(deviations=3, lead_days=14, least_days=0.5),
        fallback_row_title="row_popular",
        takes_named_model=True,
        cold_note=_COLD_USER,
    ),
    "discover": Policy(
        seeds=Seeds.HISTORY,
        excludes=Excludes.KNOWN,
        popularity_damping=0.07,  # as much reach as costs under 1% of NDCG; benchmarks/reach.py has the curve
        takes_named_model=True,
        cold_note=_COLD_USER,
        row_title="row_new_for_you",
    ),
    "buy_again": Policy(
        seeds=Seeds.HISTORY,
        pads=False,
        only_bought=True,
        rest=Rest(deviations=3, lead_days=2, least_days=0.5),
        guards_sensitive=False,
        diversity=0,
        modes=("live", "precomputed"),
        no_score_note="The shopper has not bought it.",
        row_title="row_buy_again",
    ),
    "similar": Policy(
        seeds=Seeds.ITEM,
        excludes=Excludes.SEEDS,
        diversity=0,
        row_title="row_similar",
        takes_named_model=True,
        cold_note="No known product was named, so this is a fallback list.",
    ),
    "together": Policy(
        seeds=Seeds.ITEM,
        excludes=Excludes.SEEDS,
        pads=False,
        diversity=0,  # its model varies the types itself, and keeps the members of a set
        modes=("live", "precomputed"),
        no_score_note="Too few people have bought the two together, or no more than by chance.",
        row_title="row_together",
    ),
    "cart": Policy(
        seeds=Seeds.CART,
        diversity=0.18,  # people fill a cart with several flavours or patterns of one thing
        max_per_type=2,
        ordered_by="home",
        taste_weight=10.0,
        takes_named_model=True,
        cold_note="The cart holds no known product, so this is a fallback list.",
        row_title="row_cart",
    ),
    "trending": Policy(
        seeds=Seeds.NOTHING,
        follows_sizes=False,
        row_title="row_trending",
        category_row_title="row_trending_in",
    ),
    "search": Policy(
        seeds=Seeds.QUERY,
        follows_sizes=False,  # or a search for a product by name would bury it
        pads=False,
        is_listing=True,
        guards_sensitive=False,
        diversity=0,
        modes=("live",),
        ordered_by="home",
        no_score_note="It does not match the query.",
    ),
    "rank": Policy(
        seeds=Seeds.HISTORY,
        pads=False,
        is_listing=True,
        lists_all=True,
        scored_by="home",
        diversity=0,
        modes=("live",),
        cold_note=_COLD_USER,
        fallback_row_title="row_popular",
    ),
    "recently_viewed": Policy(
        seeds=Seeds.VIEWS,
        follows_sizes=False,
        pads=False,
        keeps_order=True,
        scored_by="home",
        diversity=0,
        modes=("live",),
        no_score_note="The shopper has not viewed it.",
        row_title="row_recently_viewed",
    ),
    "new_arrivals": Policy(
        seeds=Seeds.HISTORY,
        excludes=Excludes.OWNED,
        pads=False,
        scored_by="home",
        modes=("live",),
        no_score_note="It is not among the newest products.",
        row_title="row_new_arrivals",
    ),
}


def exclusions(policy: Policy, queries: Queries, data: Dataset) -> list[tuple[Exclusion, Ragged]]:
    """Return the products that each query's own history keeps out of a list, by cause."""
    if policy.is_listing:
        return [(Exclusion.CART, Ragged.empty(len(queries)))]
    history, found = queries.history, [(Exclusion.CART, queries.cart)]
    if policy.excludes is Excludes.KNOWN:
        return [*found, (Exclusion.KNOWN, history.plain())]
    if len((refused := history.refused).items):
        found.append((Exclusion.REFUSED, refused))
    if policy.excludes is Excludes.SEEDS:
        found.append((Exclusion.SEED, queries.viewed))
    elif policy.excludes is Excludes.OWNED and data.repeat_rate < RARE_REPEATS:
        is_owned = (history.kinds == PURCHASE) | (history.kinds == RATING)
        found.append((Exclusion.OWNED, history.plain().where(is_owned)))
    return found


def excluded_items(kind: str, queries: Queries, data: Dataset) -> Ragged:
    """Return all of a kind of list's `exclusions` together."""
    return reduce(Ragged.followed_by, [rows for _, rows in exclusions(POLICIES[kind], queries, data)])


def eligible_items(kind: str, queries: Queries, data: Dataset) -> Eligible:
    """Return what this kind of list may hold for each query, before any rule."""
    return Eligible(data.offered, excluded_items(kind, queries, data))
