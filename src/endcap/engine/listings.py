"""The placement `rank`: every product of a category page, or of a list of ids, in one person's order."""

from collections.abc import Sequence

import numpy as np

from endcap.arrays import Floats, Indices, Mask
from endcap.data.events import DISMISS
from endcap.data.queries import Eligible, Queries, TopK
from endcap.engine.pipeline import Pipeline, Rows, Trace
from endcap.engine.requests import MAX_ITEMS
from endcap.kernels.arranging import RANKED
from endcap.kernels.rows import fill_in_order
from endcap.kernels.visit import DEPTH
from endcap.merchandising.merchandiser import RuleContext
from endcap.merchandising.reranking.arranging import Arranged, Ranking
from endcap.merchandising.reranking.slots import SlotPlan

_FAVOURITES = 100  # of the model, which are scored even where a listing is too long to score whole


class Listing(Pipeline):
    """Scores all the eligible products, where other placements retrieve the best few.

    The order does not depend on the page, so that the pages of a listing join up to the whole of it.
    """

    def _slots_needed(self, n: int, contexts: Sequence[RuleContext]) -> int:
        masks = [self.rules.allowed(context.restrictions) for context in contexts]
        return min(n, max(1, *(int(np.count_nonzero(mask)) for mask in masks)))

    def _ranking(self, rows: Rows, depth: int, eligible: Eligible) -> Ranking:
        members = self._members(rows.queries, eligible)
        scores = self.model.score(rows.queries, self._known(members))
        self._score_added_products(members, scores)
        is_last = self._unwanted(rows, members)
        scores[is_last] = -np.inf
        tier = 2 * is_last + 4 * (members < 0)
        if (sold_out := self._sold_out_in_size(rows, members)) is not None:
            tier, is_last = tier + sold_out, is_last | sold_out
        # Members come best selling first, and those without a score stay in that order.
        order = np.lexsort((-scores, tier))
        scores[is_last] = -np.inf
        items, scores = top = TopK(
            np.take_along_axis(members, order, 1), np.take_along_axis(scores, order, 1)
        )
        if rows.contexts[0].offset < DEPTH and any(rows.intents):
            self._follow_visits_among(top, rows, eligible, np.count_nonzero(is_last, axis=1))
        filled = scores == -np.inf
        return Ranking(items, np.where(filled, np.float32(0), scores), filled)

    def _in_size_first(self, rows: Rows, ranking: Ranking) -> Ranking:
        return ranking  # it is already, with what the person has dismissed after both

    def _with_rules(
        self, rows: Rows, eligible: Eligible, plan: SlotPlan, ranking: Ranking, trace: Trace | None
    ) -> Arranged:
        """Arranging takes time in proportion to slots times products, so it is skipped where no rule needs it."""
        reorders = plan.claims or plan.caps or plan.boosts or self.rules.diversity.dial
        if reorders or trace or len(rows.earlier.items):
            return super()._with_rules(rows, eligible, plan, ranking, trace)
        count, n = len(ranking.items), plan.n
        done = Arranged.blank(count, n)
        done.items[:], done.causes[:], done.dry[:] = -1, RANKED, False
        done.scores[:], done.filled[:] = -np.inf, False
        width = min(n, ranking.items.shape[1] - 1)
        for whole, part in zip((done.items, done.scores, done.filled), ranking, strict=True):
            whole[:, :width] = part[:, :width]
        np.minimum.accumulate(done.scores, axis=1, out=done.scores)
        done.filled[done.items < 0], done.more[:] = False, ranking.items[:, width] >= 0
        return done

    def _members(self, queries: Queries, eligible: Eligible) -> Indices:
        """Return each row's products, best selling first. A last column of padding shows that none is left."""
        count = int(np.count_nonzero(eligible.allowed))
        members = np.full((len(queries), min(count, MAX_ITEMS) + 1), -1, np.int32)
        if count > MAX_ITEMS:
            members[:, :_FAVOURITES] = self.model.retrieve(
                queries, _FAVOURITES, self._as_trained(eligible, self.model)
            ).items
        excluded = eligible.excluded
        fill_in_order(
            members, self.rules.products.bestsellers, eligible.allowed, excluded.offsets, excluded.items
        )
        return members

    def _score_added_products(self, members: Indices, scores: Floats) -> None:
        """A product that was added since training has had no time to sell, so it starts in the middle."""
        if len(self.shelf) > self.shelf.data.n_items:
            for own, own_scores in zip(members, scores, strict=True):
                if len(known := own_scores[np.isfinite(own_scores)]):
                    own_scores[own >= self.shelf.data.n_items] = np.median(known)

    def _unwanted(self, rows: Rows, members: Indices) -> Mask:
        """Mark what another list would hide from each person: what they dismissed, and closed sensitive topics."""
        unwanted = np.zeros(members.shape, np.bool_)
        for gate in self.rules.personal_gates(rows.contexts[0].restrictions):
            unwanted |= ~gate.passing[members]
        history = rows.queries.history
        for row in range(len(members)):
            span = slice(*history.offsets[row : row + 2])
            events = rows.requests[row].events if rows.requests else ()
            dismissed = self.shelf.known(event.item for event in events if event.kind == "dismiss")
            dismissed += history.items[span][history.kinds[span] == DISMISS].tolist()
            if dismissed:
                unwanted[row] |= np.isin(members[row], dismissed)
        return unwanted & (members >= 0)

    def _follow_visits_among(self, top: TopK, rows: Rows, eligible: Eligible, unwanted: Indices) -> None:
        """The visit reorders the products that each row's person may want, and brings in no others."""
        nothing_else = Eligible(np.zeros_like(eligible.allowed), eligible.excluded)
        wanted = np.count_nonzero(top.items >= 0, axis=1) - unwanted
        for row, intent in enumerate(rows.intents):
            if intent and self.visit:
                head = TopK(top.items[:, : wanted[row]], top.scores[:, : wanted[row]])
                self.visit.steer(intent, head, row, rows.queries, nothing_else, self.rules.products.types)
