"""Training rows: each hidden choice that was a candidate, beside a sample of the products passed over."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from endcap import compute
from endcap.arrays import Floats, Indices, Offsets
from endcap.data.cases import Cases
from endcap.data.dataset import Dataset
from endcap.data.placements import eligible_items
from endcap.kernels.ranker.candidates import Candidates
from endcap.metrics.accuracy import hits
from endcap.ranking.defaults import default_quotas
from endcap.ranking.store import FeatureComputer, FeatureStore, Retriever, feature_names
from endcap.ranking.tasks import RankingTask, parts_of

FEWEST_RANKER_CASES = 300  # whose candidates hold a right answer
VISITS_TO_LEARN = 2000  # cases with both a visit and a history, to learn what the one adds to the other
_CASES_PER_BLOCK = 128
_ROWS_TO_COMPARE = 5000
_IDEAL_GAINS = np.cumsum(1 / np.log2(np.arange(2, 12)))


@dataclass(frozen=True, eq=False)
class Examples:
    values: list[Floats]  # (examples, features), in pieces: joining them would double the peak of memory
    gains: Floats  # 0 for a product passed over; else what a hit is worth to its case's NDCG@10
    shifts: Floats  # log of how many products each sampled one stands for
    sizes: Offsets  # of each case
    found_by: Indices  # for each hit, a bit for each source that retrieved it
    wanted: int  # all the hidden choices, found or not
    features: list[str]
    quotas: dict[str, int]  # of each source, in the order of the bits
    blocks: Sequence[int] = ()  # of each feature, as `FeatureComputer.blocks`
    asked: int = 0  # all the cases, whether or not they teach anything
    visits: int = 0  # the cases that have both a visit and a history before it

    @property
    def offsets(self) -> Offsets:
        return np.append(0, self.sizes.cumsum())

    @staticmethod
    def joined(parts: "list[Examples]") -> "Examples":
        names = "gains", "shifts", "sizes", "found_by"
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        arrays |= {name: sum(getattr(part, name) for part in parts) for name in ("wanted", "asked", "visits")}
        values = [piece for part in parts for piece in part.values]
        return replace(parts[0], values=values, **arrays)

    def at_most(self, count: int, seed: int) -> "Examples":
        """Whole cases, drawn at random, that hold about `count` examples."""
        if len(self.gains) <= count:
            return self
        cases = np.random.default_rng(seed).random(len(self.sizes)) < count / len(self.gains)
        rows = cases.repeat(self.sizes)
        by_piece = np.split(rows, np.cumsum([len(piece) for piece in self.values[:-1]], dtype=np.int64))
        return replace(
            self,
            values=[piece[kept] for piece, kept in zip(self.values, by_piece, strict=True)],
            gains=self.gains[rows],
            shifts=self.shifts[rows],
            sizes=self.sizes[cases],
        )

    def sample(self, count: int) -> Floats:
        """The values of about `count` evenly spaced examples."""
        stride = max(1, len(self.gains) // count)
        return np.concatenate([piece[::stride] for piece in self.values])

    def share_found_by(self, source: str) -> float:
        """The share of the hits that a source retrieved; 0 for one that was not asked."""
        if source not in self.quotas:
            return 0.0
        return float(np.mean((self.found_by >> list(self.quotas).index(source)) & 1))

    def useful_columns(self) -> Indices:
        """Features that vary, less those that repeat another: a cart's recent items are all its items."""
        sample = np.asfortranarray(self.sample(_ROWS_TO_COMPARE))
        first = {
            column.tobytes(): at for at, column in reversed(list(enumerate(sample.T))) if np.ptp(column) > 0
        }
        return np.array(sorted(first.values()) or [0], np.int32)


def n_cases(windows: list[Examples]) -> int:
    return sum(len(each.sizes) for each in windows)


def examples_of(
    store: FeatureStore, past: Dataset, task: RankingTask, cases: Cases, kept: float, seed: int
) -> Examples:
    """`store` was fitted on `past`. About the share `kept` of the misses stay, most from the top of a source."""
    reads_visit = task.reads_visit(past)
    quotas = default_quotas(store, task, reads_visit)
    retrieve = Retriever(store, quotas)
    names = feature_names(store, visit=reads_visit, signed_in=task.signed_in, cart_alone=task.is_cart_alone)
    features_of = FeatureComputer(store, names)

    def block(rows: tuple[int, int]) -> Examples:
        asked, truth = cases.queries.between(*rows), cases.truth.between(*rows)
        queries = parts_of(asked, task, past, reads_visit)
        candidates = retrieve(queries, eligible_items(task.kind, asked, past))
        hit = hits(candidates.items, truth)
        # A case whose candidates hold no right answer teaches nothing, so its features are not computed.
        taught = np.flatnonzero(hit.any(axis=1)).astype(np.int32)
        if len(taught) < len(asked):
            asked, hit = asked.take(taught), hit[taught]
            queries = parts_of(asked, task, past, reads_visit)
            candidates = Candidates(*(array[taught] for array in candidates))
        chance = np.where(hit, 1, np.minimum(1, kept * (0.6 + 6 / (candidates.ranks + 3))))
        chosen = np.random.default_rng([seed, rows[0]]).random(hit.shape) < chance
        chosen &= candidates.items >= 0
        row, place = np.nonzero(chosen)
        values = features_of(queries, candidates.items, candidates.items)
        in_visit = queries.part(of_visit=True).history.lengths
        ideal = _IDEAL_GAINS[np.minimum(truth.lengths[taught], len(_IDEAL_GAINS)) - 1]
        return Examples(
            values=[np.ascontiguousarray(values[:, row, place].T)],
            gains=(hit[chosen] / ideal[row]).astype(np.float32),
            shifts=-np.log(chance[chosen]).astype(np.float32),
            sizes=chosen.sum(axis=1),
            found_by=candidates.sources[hit],
            wanted=len(truth.items),
            asked=len(truth),
            features=features_of.names,
            quotas={label: quotas.get(label, 0) for label in retrieve.labels},
            blocks=features_of.blocks,
            visits=int(np.count_nonzero((in_visit > 0) & (asked.history.lengths > in_visit))),
        )

    return Examples.joined(compute.run(block, compute.even_blocks(len(cases), _CASES_PER_BLOCK)))
