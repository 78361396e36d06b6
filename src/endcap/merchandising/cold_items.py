"""Products added since training. No model knows them, so they take a place beside the products that they resemble."""

from bisect import insort
from collections import Counter
from collections.abc import Callable

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.models.base import Evidence, Why
from endcap.models.features.spelling import Speller
from endcap.models.features.words import stems_of, words_of

Places = dict[int, float]  # products, and the place from 0 that each has earned in a ranking
LEADS = 8  # the latest products of a visit, whose likenesses are followed

_BESIDE = 10  # new products that one known product brings along
_ESCORTS = 20  # the best of a ranking, which bring theirs
_MOST_WORDS = 16
_MOST_MATCHES = 100


class Newcomers:
    """One writer changes it while requests read it, so a set or dictionary is copied before it is gone through."""

    def __init__(self, known: int) -> None:
        self._known = known
        # Both ways: (how many known products are more like the new one, the other product).
        self._alike: dict[int, list[tuple[int, int]]] = {}
        self._trending: Places = {}
        self._words: dict[int, dict[str, str]] = {}  # the stem of each word of a new or reworded product
        self._holders: dict[str, set[int]] = {}
        self._spellings: tuple[list[str], Speller] | None = None
        self.language, self.old_stems = "english", frozenset[str]()
        self.stop_words = frozenset[str]()
        self.unlearned = frozenset[int]()  # in the training data, but with nothing that a model could go by

    def __bool__(self) -> bool:
        return bool(self._words)

    def is_new(self, item: int) -> bool:
        return item >= self._known or item in self.unlearned

    def resemble(self, item: int, nearest: Indices, likeness: Floats) -> None:
        """`nearest` has the known products that are like a new one, best first."""
        for _, other in self._alike.pop(item, ()):
            self._alike[other] = [pair for pair in self._alike[other] if pair[1] != item]
        places = np.searchsorted(-likeness, -likeness - 1e-4).tolist()  # equals share a place
        self._alike[item] = list(zip(places, nearest.tolist(), strict=True))
        for place, other in self._alike[item]:
            insort(beside := self._alike.setdefault(other, []), (place, item))
            del beside[_BESIDE:]

    def reword(self, item: int, text: str) -> None:
        for stem in set(self._words.get(item, {}).values()):
            self._holders[stem].discard(item)
        words = list(set(words_of(text)))
        self._words[item] = dict(zip(words, stems_of(words, self.language), strict=True))
        for stem in self._words[item].values():
            self._holders.setdefault(stem, set()).add(item)
        self._spellings = None

    def follow(self, scores: Floats, order: Indices) -> None:
        """`scores` say how much each product is trending, and `order` ranks the known ones by them."""
        rising = np.flatnonzero(np.isfinite(scores[self._known :])) + self._known
        places = np.searchsorted(-scores[order], -scores[rising])
        self._trending = dict(zip(rising.tolist(), places.tolist(), strict=True))

    def stand_in(self, item: int) -> int:
        """The known product that is most like a new one, or -1."""
        return alike[0][1] if self.is_new(item) and (alike := self._alike.get(item)) else -1

    def places(self, kind: str, ranked: list[int], leads: list[int]) -> Places:
        """`ranked` is what the model proposed. `leads` are the products of the visit, the latest first."""
        if kind in ("trending", "buy_again"):
            return self._trending if kind == "trending" else {}
        places: Places = {}

        def offer(item: int, place: float) -> None:
            if place < places.get(item, np.inf):
                places[item] = place

        first = 0 if kind == "similar" else 1
        for age, lead in enumerate(() if kind == "cart" else leads):
            for place, other in self._alike.get(lead, ()):
                offer(other, first + 2 * age + (1 + first) * place)
                if self.is_new(lead):  # new products are alike if they have the same neighbours
                    for further, fellow in self._alike.get(other, ()):
                        offer(fellow, first + 2 * age + (1 + first) * max(place, further) + 0.5)
        for at, escort in enumerate(ranked[:_ESCORTS]):
            for place, item in self._alike.get(escort, ()):
                offer(item, 1 + at + 3 * place)
        return places

    def matching(self, text: str, alone: bool) -> Places:
        """Those that hold every word of a query; or half of them, if they would be `alone` in its results."""
        typed = words_of(text)
        words = list(dict.fromkeys([word for word in typed if word not in self.stop_words] or typed))[
            :_MOST_WORDS
        ]
        held: Counter[int] = Counter()
        for word, stem in zip(words, stems_of(words, self.language), strict=True):
            is_known = self._holders.get(stem) or stem in self.old_stems
            stems = [stem] if is_known else self._guesses(word, word == typed[-1])
            held.update({item for each in stems for item in tuple(self._holders.get(each, ()))})
        needed = max(*held.values(), (len(words) + 1) // 2, 0) if alone else len(words)
        found = sorted(item for item, count in held.items() if count >= needed)
        return dict.fromkeys(found[-_MOST_MATCHES:], 0)

    def explain(self, evidence: Evidence, items: Indices, leads: Ragged, kind: str) -> None:
        """Mend the evidence where a new product is in a list, or is its cause."""
        plain = {"search": Why.MATCHES, "trending": Why.TRENDING}.get(kind, Why.NEW)
        is_new = self._are_new(items)
        evidence.why[is_new], evidence.sources[is_new] = plain.value, -1
        if kind == "trending":
            evidence.why[is_new & ~np.isin(items, list(self._trending))] = Why.NEW.value
        added = self._are_new(leads.items)
        for row, lead in zip(leads.rows[added].tolist(), leads.items[added].tolist(), strict=True):
            why, sources = evidence.why[row], evidence.sources[row]
            if kind == "cart":  # what goes with its stand-in is not known to go with it
                guessed = (sources >= 0) & (sources == self.stand_in(lead))
                why[guessed], sources[guessed] = Why.CATALOGUE.value, -1
            else:
                alike = (sources < 0) & np.isin(items[row], [other for _, other in self._alike.get(lead, ())])
                why[alike], sources[alike] = Why.RESEMBLES.value, lead

    def _are_new(self, items: Indices) -> Mask:
        return np.array([self.is_new(item) for item in items.ravel().tolist()], np.bool_).reshape(items.shape)

    def _guesses(self, word: str, unfinished: bool) -> list[str]:
        if self._spellings is None:
            words = sorted({each for own in list(self._words.values()) for each in own})
            self._spellings = words, Speller(words, 2)
        words, speller = self._spellings
        return stems_of([words[at] for at in speller.guesses(word, unfinished)], self.language)


def seat(
    items: Indices,
    scores: Floats,
    places: Places,
    eligible: Eligible,
    row: int,
    is_new: Callable[[int], bool],
) -> None:
    """Put products at their places in one row of a ranking. New ones leave two slots between them."""
    ranked, barred = items[items >= 0].tolist(), set(eligible.excluded[row].tolist())
    worth, free_from, taken = scores[: len(ranked)].tolist(), 0, -1
    for item in sorted(places, key=places.__getitem__):
        place = max(int(places[item]), taken + 1, free_from if is_new(item) else 0)
        if place >= len(items) and len(ranked) >= len(items):
            break
        # One may have been added since this request began.
        if item in barred or item >= len(eligible.allowed) or not eligible.allowed[item]:
            continue
        if item in ranked:
            if (was := ranked.index(item)) <= place:
                continue
            del ranked[was], worth[was]
        taken = min(place, len(ranked))
        # It takes the score of the one that it displaces, so that scores still fall.
        score = worth[taken] if taken < len(worth) else worth[-1] - abs(worth[-1]) / 20 if worth else 1.0
        ranked.insert(taken, item)
        worth.insert(taken, score)
        if is_new(item):
            free_from = taken + 3
    count = min(len(ranked), len(items))
    items[:count], scores[:count] = ranked[:count], worth[:count]
