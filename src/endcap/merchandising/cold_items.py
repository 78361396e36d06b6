"""Products that no model knows, as one more source of candidates.

Each is scored as the model scores the known products that it resembles, and then ranked among the rest.
"""

from bisect import insort
from collections.abc import Callable
from functools import cached_property

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.placements import Policy, Seeds
from endcap.data.queries import Eligible, TopK
from endcap.data.ragged import Ragged
from endcap.models.base import Evidence, Why
from endcap.models.search import Search

MOST_SEEDS = 8  # the latest products of a visit, whose likenesses are followed

_Links = list[tuple[float, int]]  # (closeness, product), the closest first. A cold item's closest has 1
_LINKS_OF_KNOWN = 10  # cold items that one known product keeps
_SHARPNESS = 4  # a product that is half as alike as the closest lends a sixteenth of its score
_LENDERS = 20  # the best of a ranking, which lend their scores
_SEED_DECAY = 0.8  # for each seed that came later
_KNOWN_BETWEEN = (
    2  # of the model's own products between two of this source's, so that a launch floods no list
)


class _Searches:
    """Made at the first search, so that a run of changes to the catalogue pays for it once."""

    def __init__(self, make: Callable[[], Search]) -> None:
        self._make = make
        self.copies: dict[Search, Search] = {}  # of each model that has been extended

    @cached_property
    def latest(self) -> Search:
        return self._make()


class ColdItems:
    """One writer changes it while requests read it, so a list of links is replaced and never edited."""

    def __init__(self, known: int) -> None:
        self._known = known
        self._links: dict[int, _Links] = {}  # both ways
        self._trending: dict[int, float] = {}
        self._searches: _Searches | None = None
        self.reworded: set[int] = set()  # known products whose words are not as trained
        self.unlearned = frozenset[int]()  # in the training data, but with nothing that a model could go by

    def __bool__(self) -> bool:
        return bool(self._links)

    def __contains__(self, item: int) -> bool:
        return item >= self._known or item in self.unlearned

    def resemble(self, item: int, nearest: Indices, likeness: Floats) -> None:
        """Link a cold item to the known products that are like it, best first."""
        for _, other in self._links.get(item, ()):
            self._links[other] = [link for link in self._links[other] if link[1] != item]
        closeness = ((likeness / likeness[:1]) ** _SHARPNESS).tolist()
        self._links[item] = list(zip(closeness, nearest.tolist(), strict=True))
        for value, other in self._links[item]:
            links = list(self._links.get(other, ()))
            insort(links, (value, item), key=lambda link: -link[0])
            self._links[other] = links[:_LINKS_OF_KNOWN]

    def follow(self, scores: Floats) -> None:
        """Take each product's live trend, in which a cold item has a score of its own."""
        rising = np.flatnonzero(np.isfinite(scores[self._known :])) + self._known
        self._trending = dict(zip(rising.tolist(), scores[rising].tolist(), strict=True))

    def search_with(self, make: Callable[[], Search]) -> None:
        """Take what makes a search model that has read the cold and the reworded products."""
        self._searches = _Searches(make)

    def extended(self, model: Search, n_products: int) -> Search:
        """Return a search model that also finds today's words.

        Args:
            n_products: As many as the request knows. More may have been added since it began.
        """
        if (searches := self._searches) is None:
            return model
        latest, copies = searches.latest, searches.copies
        if model not in copies:
            copies[model] = model.with_products_of(latest)
        return copies[model] if latest.n_items <= n_products else model

    def stand_in(self, item: int) -> int:
        """Return the known product that is most like a cold item, or -1."""
        return links[0][1] if item in self and (links := self._links.get(item)) else -1

    def add_candidates(self, top: TopK, policy: Policy, seeds: Ragged, eligible: Eligible) -> None:
        """Rank this source's candidates among the model's, in place. `seeds` are latest first."""
        if not policy.pads:  # such a list holds only what there is evidence for
            return
        for row, (items, scores) in enumerate(zip(*top, strict=True)):
            ranked = dict(zip(items[items >= 0].tolist(), scores.tolist(), strict=False))
            if policy.seeds is Seeds.NOTHING:
                found = self._trending
            else:  # what is like a product in the cart does not go with it
                found = self._borrowed(ranked, [] if policy.seeds is Seeds.CART else seeds[row].tolist())
            if found:
                excluded, allowed = set(eligible.excluded[row].tolist()), eligible.allowed
                # One may have been added since this request began.
                usable = [item for item in found if item < len(allowed) and allowed[item]]
                best = _merged(ranked, {item: found[item] for item in usable if item not in excluded})
                for place, (item, score) in enumerate(best[: len(items)]):
                    items[place], scores[place] = item, score

    def _borrowed(self, ranked: dict[int, float], seeds: list[int]) -> dict[int, float]:
        """The best score that each linked product can borrow. The latest seed counts as the model's best."""
        scores = list(ranked.values()) or [1.0]
        floor = min(scores[-1], 0)  # some models give negative scores
        lenders = [(item, score - floor) for item, score in list(ranked.items())[:_LENDERS]]
        for age, seed in enumerate(seeds):
            worth = (scores[0] - floor) * _SEED_DECAY**age
            lenders.append((seed, worth))
            if seed in self:  # cold items are alike if they resemble the same products
                lenders += [
                    (other, worth * value * _SEED_DECAY) for value, other in self._links.get(seed, ())
                ]
        found: dict[int, float] = {}
        for lender, worth in lenders:
            for closeness, item in self._links.get(lender, ()):
                found[item] = max(found.get(item, floor), floor + worth * closeness)
        return found

    def explain(self, evidence: Evidence, items: Indices, seeds: Ragged, policy: Policy) -> Evidence:
        """Return the evidence, corrected where a cold item is in a list or is its cause."""
        is_cold, is_cold_seed = self._among(items), self._among(seeds.items)
        if not is_cold.any() and not is_cold_seed.any():
            return evidence
        whys, sources = evidence.why.copy(), evidence.sources.copy()
        whys[is_cold], sources[is_cold] = Why.MATCHES if policy.seeds is Seeds.QUERY else Why.NEW, -1
        if policy.seeds is Seeds.NOTHING:
            whys[np.isin(items, list(self._trending))] = Why.TRENDING
        for row, seed in zip(seeds.rows[is_cold_seed], seeds.items[is_cold_seed].tolist(), strict=True):
            why, source = whys[row], sources[row]
            if policy.seeds is Seeds.CART:  # what goes with its stand-in is not known to go with it
                guessed = (source >= 0) & (source == self.stand_in(seed))
                why[guessed], source[guessed] = Why.CATALOGUE, -1
            else:
                alike = (source < 0) & np.isin(items[row], [other for _, other in self._links.get(seed, ())])
                why[alike], source[alike] = Why.RESEMBLES, seed
        return Evidence(whys, sources)

    def _among(self, items: Indices) -> Mask:
        return np.array([item in self for item in items.ravel().tolist()], np.bool_).reshape(items.shape)


def _merged(ranked: dict[int, float], found: dict[int, float]) -> list[tuple[int, float]]:
    """Both, best first. Of equals the model's own comes first."""
    ceilings = [np.inf, *list(ranked.values())[_KNOWN_BETWEEN::_KNOWN_BETWEEN]]
    merged = dict(ranked)
    for turn, item in enumerate(sorted(found, key=lambda item: -found[item])):
        score = min(found[item], ceilings[min(turn, len(ceilings) - 1)])
        merged[item] = max(score, ranked.get(item, score))
    return sorted(merged.items(), key=lambda pair: -pair[1])
