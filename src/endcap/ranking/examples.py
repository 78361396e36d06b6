"""Training rows: each hidden choice that made the shortlist, beside a sample of the products passed over."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from endcap import compute
from endcap.arrays import Array, Floats, Indices, Offsets
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.data.placements import eligible_items
from endcap.metrics.accuracy import hits
from endcap.ranking.signals import Signals

_CASES_PER_BLOCK = 128
_IDEAL_GAINS = np.cumsum(1 / np.log2(np.arange(2, 12)))


@dataclass(frozen=True, eq=False)
class Examples:
    values: Floats  # (examples, features)
    gains: Floats  # 0 for a product passed over; else what a hit is worth to its case's NDCG@10
    shifts: Array  # log of how many products each sampled one stands for
    sizes: Offsets  # of each case
    named_by: Indices  # for each hit, a bit for each source that proposed it
    wanted: int  # all the hidden choices, found or not
    features: list[str]
    quotas: dict[str, int]  # of each source, in the order of the bits

    @property
    def offsets(self) -> Offsets:
        return np.append(0, self.sizes.cumsum())

    @staticmethod
    def joined(parts: "list[Examples]") -> "Examples":
        names = "values", "gains", "shifts", "sizes", "named_by"
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return replace(parts[0], wanted=sum(part.wanted for part in parts), **arrays)

    def at_most(self, count: int, seed: int) -> "Examples":
        """Whole cases, drawn at random, that hold about `count` examples."""
        if len(self.gains) <= count:
            return self
        cases = np.random.default_rng(seed).random(len(self.sizes)) < count / len(self.gains)
        rows = cases.repeat(self.sizes)
        return replace(
            self,
            values=self.values[rows],
            gains=self.gains[rows],
            shifts=self.shifts[rows],
            sizes=self.sizes[cases],
        )

    def useful_columns(self) -> Indices:
        """Features that vary, less those that repeat another: a cart's recent items are all its items."""
        sample = np.asfortranarray(self.values[:: max(1, len(self.values) // 5000)])
        first = {
            column.tobytes(): at for at, column in reversed(list(enumerate(sample.T))) if np.ptp(column) > 0
        }
        return np.array(sorted(first.values()) or [0], np.int32)


def examples_of(
    signals: Signals, past: Dataset, kind: str, cases: Cases, quotas: Indices, kept: float, seed: int
) -> Examples:
    """`signals` were fitted on `past`. About the share `kept` of the misses stay, most from the top of a source."""
    maker = signals.features

    def block(rows: tuple[int, int]) -> Examples:
        queries, truth = cases.queries.between(*rows), cases.truth.between(*rows)
        shortlist = maker.shortlist(queries, kind, quotas, eligible_items(kind, queries, past))
        hit = hits(shortlist.items, truth)
        chance = np.where(hit, 1, np.minimum(1, kept * (0.6 + 6 / (shortlist.ranks + 3))))
        chosen = np.random.default_rng([seed, rows[0]]).random(hit.shape) < chance
        chosen &= (shortlist.items >= 0) & hit.any(axis=1, keepdims=True)
        row, place = np.nonzero(chosen)
        return Examples(
            maker.features(queries, shortlist.items, shortlist.items)[row, :, place],
            (hit[chosen] / _IDEAL_GAINS[np.minimum(truth.lengths[row], 10) - 1]).astype(np.float32),
            -np.log(chance[chosen]),
            chosen.sum(axis=1)[chosen.any(axis=1)],
            shortlist.named_by[hit],
            len(truth.items),
            maker.layout.names,
            dict(zip(maker.sources, quotas.tolist(), strict=True)),
        )

    return Examples.joined(compute.run(block, compute.even_blocks(len(cases), _CASES_PER_BLOCK)))
