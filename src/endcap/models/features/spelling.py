"""What a typed word may stand for: another spelling, an abbreviation, a longer word, or the word without its typo."""

import re
from bisect import bisect_left
from collections import defaultdict
from itertools import permutations

from rapidfuzz import process
from rapidfuzz.distance import OSA

_MOST_GUESSES = 20
_SHORTEST_PREFIX = 3
_SHORTEST_OUTLINED = 5  # shorter words share their consonants with too many others

# English words with two usual spellings, either of which a catalogue may use. The list is model-written.
_PAIRS = """
    aluminium/aluminum aeroplane/airplane barbecue/barbeque barbecue/bbq catalogue/catalog centre/center cheque/check
    chilli/chili colour/color cosy/cozy doily/doiley doughnut/donut draught/draft favour/favor favourite/favorite
    fibre/fiber flavour/flavor grey/gray jewellery/jewelry ketchup/catsup liquorice/licorice litre/liter metre/meter
    moisturiser/moisturizer mould/mold moustache/mustache mum/mom odour/odor omelette/omelet organiser/organizer
    pyjamas/pajamas savoury/savory tealight/tlight teeshirt/tshirt theatre/theater tyre/tire whisky/whiskey
    woollen/woolen xmas/christmas yoghurt/yogurt
"""
USUAL_SPELLINGS = [tuple(pair.split("/")) for pair in _PAIRS.split()]

# Everyday English names for one thing, of which a catalogue mostly uses one. This list is model-written too.
_NAMES = """
    laundry soap/laundry detergent/washing powder, dish soap/dish detergent/dishwashing liquid/washing up liquid,
    fabric softener/fabric conditioner, toilet paper/toilet tissue/toilet roll/bath tissue, paper towel/kitchen roll,
    trash bag/garbage bag/bin bag/bin liner, plastic wrap/cling film, tin foil/aluminum foil, tea towel/dish towel,
    wrapping paper/gift wrap, fairy lights/string lights, diaper/nappy, stroller/pushchair, body wash/shower gel,
    sunscreen/sun cream/sunblock, nail polish/nail varnish, cotton swab/cotton bud, soda/soft drink/fizzy drink,
    ground beef/minced beef, shrimp/prawn, zucchini/courgette, eggplant/aubergine, arugula/rocket salad,
    powdered sugar/icing sugar, baking soda/bicarbonate of soda, chickpea/garbanzo, scallion/spring onion/green onion,
    frying pan/skillet, cutting board/chopping board, cutlery/flatware, duvet/comforter, faucet/mixer tap,
    throw pillow/cushion, nightstand/bedside table, refrigerator/fridge, sneakers/trainers, sweater/pullover,
    swimsuit/bathing suit/swimming costume, backpack/rucksack, rain boots/wellies, cell phone/mobile phone/smartphone,
    earbuds/earphones, television/tv, flash drive/usb stick/memory stick, bicycle/bike, wrench/spanner
"""
USUAL_NAMES = [pair for names in _NAMES.split(",") for pair in permutations(names.strip().split("/"), 2)]


def outline(word: str) -> str:
    """A word's first letter and its later consonants, with none doubled: "btl" for "bottle"."""
    return re.sub(r"(.)\1+", r"\1", word[0] + re.sub("[aeiou]", "", word[1:]))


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

    def abbreviation(self, word: str) -> list[int]:
        """The position of the word's outline, if the catalogue writes it so, as "frzn" for "frozen"."""
        if len(word) < _SHORTEST_OUTLINED or len(short := outline(word)) < _SHORTEST_PREFIX:
            return []
        at = bisect_left(self._words, short)
        return (
            [at]
            if self._words[at : at + 1] == [short] and short[0] not in "aeiou" and "y" not in short
            else []
        )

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
        if not near and edits < self._typos and len(word) >= _SHORTEST_OUTLINED:
            # A second slip is forgiven where the consonants are right, as when a word is spelled by ear.
            pool = [
                other
                for length in range(len(word) - 2, len(word) + 3)
                for other in self._by_start.get((word[0], length), ())
            ]
            near = process.extract(word, pool, scorer=OSA.distance, score_cutoff=2, limit=_MOST_GUESSES)
            near = [found for found in near if outline(found[0]) == outline(word)]
        return [other for other, distance, _ in near if distance == near[0][1]]
