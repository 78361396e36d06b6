"""What a word that is in no product may stand for."""

from bisect import bisect_left
from collections import defaultdict

from rapidfuzz import process
from rapidfuzz.distance import OSA

_MOST_GUESSES = 20
_SHORTEST_PREFIX = 3


class Speller:
    def __init__(self, words: list[str], typos: int) -> None:
        """`words` are sorted and distinct."""
        self._words, self._typos = words, typos
        self._by_start: dict[tuple[str, int], list[str]] = defaultdict(list)
        self._by_end: dict[tuple[str, int], list[str]] = defaultdict(list)
        for word in filter(str.isalpha, words):
            self._by_start[word[0], len(word)].append(word)
            self._by_end[word[-2:], len(word)].append(word)

    def guesses(self, word: str, unfinished: bool) -> list[int]:
        """Positions of the words that it begins, if it may be unfinished; else of the nearest."""
        found = []
        if unfinished and len(word) >= _SHORTEST_PREFIX and word.isalpha():
            first = bisect_left(self._words, word)
            following = self._words[first : first + _MOST_GUESSES]
            found = [first + step for step, longer in enumerate(following) if longer.startswith(word)]
        return found or [bisect_left(self._words, near) for near in self._nearest(word)]

    def _nearest(self, word: str) -> list[str]:
        # A number that is one digit off names another product.
        edits = min(self._typos, len(word) // 4) if word.isalpha() else 0
        if not edits:
            return []
        # One slip leaves the first letter or the last two intact, which spares a scan of every word.
        pool = [
            other
            for length in range(len(word) - edits, len(word) + edits + 1)
            for group in (self._by_start.get((word[0], length)), self._by_end.get((word[-2:], length)))
            for other in group or ()
        ]
        near = process.extract(word, pool, scorer=OSA.distance, score_cutoff=edits, limit=_MOST_GUESSES)
        return [other for other, distance, _ in near if distance == near[0][1]]
