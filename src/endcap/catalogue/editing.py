"""What a change does to the catalogue: the rules of precedence, written once for every source."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, groupby

import numpy as np

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin, Stamp
from endcap.catalogue.dating import stamp_of
from endcap.catalogue.edit import Edit
from endcap.catalogue.matching import Matcher, MatchOutcome, identity_of
from endcap.catalogue.offers import Availability
from endcap.catalogue.records import NONE, CatalogueTables
from endcap.catalogue.removals import ProductList, delete, drop_the_rest, listed_products, retry_deletions
from endcap.catalogue.writing import FieldWriter, indices
from endcap.errors import DataError
from endcap.times import epoch_seconds

_MOST_MARKETS = 1000
_STATE = (f.STATUS, f.AVAILABLE, f.DISCONTINUED, f.IN_STOCK, f.VISIBILITY)
_OF_A_FORMER_PRODUCT = (f.STATUS, f.AVAILABLE, f.DISCONTINUED)


class Editor(Edit):
    """Applies changes to a draft of the records. If one is refused, the draft is thrown away."""

    def __init__(self, records: CatalogueTables, *, strict: bool = True) -> None:
        super().__init__(records, strict)
        self._has_imports = False

    def apply(self, changes: Iterable[Change]) -> None:
        """The files of one import are judged together, since each may hold a part of the range."""
        for _, together in groupby(changes, lambda change: change.import_id or id(change)):
            # A stock list can find its SKUs only after the list that describes them.
            group = sorted(together, key=lambda change: not change.describes_products)
            known = listed_products(self) if any(change.may_be_whole_range for change in group) else set()
            lists = []
            for change in group:
                stamp = stamp_of(self, change)
                named = self._apply(change, stamp)
                if change.may_be_whole_range:
                    lists.append(ProductList(stamp, named))
            if lists:
                drop_the_rest(self, lists, known)

    def finished(self) -> CatalogueTables:
        draft = self.draft
        records = CatalogueTables(
            draft.products.finished(), draft.variants.finished(), self.facts, self.chronology
        )
        if self._has_imports:
            records = replace(records, facts=replace(self.facts, has_titles=mostly_titled(records)))
        is_stale = draft.has_id_clashes and self._has_imports
        return records if is_stale else records.with_index(draft.index.finished())

    def _apply(self, change: Change, stamp: Stamp) -> set[int]:
        """Returns the products that the change names."""
        writer, named = self.writer(stamp), set[int]()
        self._has_imports |= change.origin == Origin.IMPORT
        if change.follows_renames:
            matcher = Matcher(self.draft, sum(map(len, change.rows)), stamp)
            matcher.follow_renames(change)
            matcher.finish()
        readers = {About.PRODUCTS: self._products, About.VARIANTS: self._variants, About.EITHER: self._either}
        for rows in change.rows:
            if len(rows):
                self._note_facts(rows, change.origin)
                named.update(products := readers[rows.about](rows, writer))
                self._lift_verdicts(rows, products, writer)
        self.touched |= named
        for name in change.deleted:
            delete(self, name, stamp)
        if change.rows and self.chronology.unmatched:
            retry_deletions(self, change)
        return named

    def _lift_verdicts(self, rows: ChangeRows, products: list[int], writer: FieldWriter) -> None:
        """News of a product's state outdates a verdict that came with no reasons. A count alone lifts no ban."""
        table = self.draft.products
        if (fixed := table.get(f.FIXED)) is None or f.FIXED in rows.values or not writer.stamp.as_of:
            return
        is_stated = any(
            value is not None for name in _STATE if name in rows.values for value in rows.listed(name)
        )
        if is_stated or f.STOCK in rows.values:
            kept = (None, Availability.NOT_A_PRODUCT, *(() if is_stated else (Availability.SWITCHED_OFF,)))
            writer.same(
                table, f.FIXED, indices([each for each in products if fixed.at(each) not in kept]), None
            )

    def _note_facts(self, rows: ChangeRows, origin: Origin) -> None:
        facts = self.facts
        if rows.market != f.EVERYWHERE:
            currency = next(filter(None, rows.listed(f.CURRENCY)), facts.markets.get(rows.market))
            if rows.market not in facts.markets and len(facts.markets) >= _MOST_MARKETS:
                raise DataError(f"A shop may have {_MOST_MARKETS:,} markets. Check the column of markets.")
            if (rows.market, currency) not in facts.markets.items():
                facts = replace(facts, markets={**facts.markets, rows.market: currency})
        if origin == Origin.IMPORT and not facts.tracks_stock:
            said = (f.STOCK, f.IN_STOCK, f.AVAILABLE, f.STATUS, f.TRACKED, f.FIXED)
            if any(value is not None for name in said if name in rows.values for value in rows.listed(name)):
                facts = replace(facts, tracks_stock=True)
        for name in (name for name in f.TIMED_FIELDS if name in rows.values):
            times = epoch_seconds(f.as_attribute(name, rows.values[name]).drop_nulls().unique())
            if new := set(times).difference(facts.moments):
                facts = replace(facts, moments=tuple(sorted({*facts.moments, *new})))
        self.facts = facts

    def _products(self, rows: ChangeRows, writer: FieldWriter) -> list[int]:
        matcher, index = Matcher(self.draft, len(rows), writer.stamp), self.draft.index
        found = []
        columns = map(rows.listed, (f.ITEM_ID, f.NUMBER, f.SKU, f.LOCAL_ID))
        for item_id, number, sku, local_id in zip(*columns, strict=True):
            found.append(product := matcher.product(item_id, number, may_add=not rows.only_known))
            if product >= 0 and sku:
                matcher.add_other_id(product, sku)
            if product >= 0 and local_id:
                if (twin := index.product(local_id)) not in (NONE, product):
                    matcher.merge(twin, product)
                index.products[local_id] = product
        self._settle(matcher.finish(), writer)
        kept = [at for at, product in enumerate(found) if product >= 0]
        item_ids, products = rows.listed(f.ITEM_ID), [found[at] for at in kept]
        self._settle_in_market(rows, products, writer)
        self._write_products(rows.taken(kept), products, [item_ids[at] for at in kept], writer)
        if not rows.only_known:
            writer.fill(self.draft.products, f.LISTED, indices(products), True)
        return products

    def _write_products(
        self, rows: ChangeRows, products: list[int], named_as: list[str], writer: FieldWriter
    ) -> None:
        """What is said of a translation, by its own id, is in its language. Its offer is the product's."""
        table = self.draft.products
        self._override_variants(rows, products, writer)
        translated = [
            layer for name, layer in table.fields if name == f.LOCAL_ID and rows.market == f.EVERYWHERE
        ]
        by_market: dict[str, list[int]] = defaultdict(list)
        for at, (product, name) in enumerate(zip(products, named_as, strict=True) if translated else ()):
            market = next((each for each in translated if table.at(f.LOCAL_ID, product, each) == name), None)
            by_market[
                f.EVERYWHERE if market is None or table.at(f.ITEM_ID, product) == name else market
            ].append(at)
        if not translated:
            writer.to_products(rows, indices(products))
        for market, places in by_market.items():
            part, targets = rows.taken(places), indices([products[at] for at in places])
            if market != f.EVERYWHERE:
                local = {*f.WORDS, *f.LINKS, f.STATUS, f.VISIBILITY}
                writer.to_products(replace(part.only(local), market=market), targets)
                part = part.only(part.values.keys() - local)
            writer.to_products(part, targets)

    def _variants(self, rows: ChangeRows, writer: FieldWriter) -> list[int]:
        matcher, may_add = Matcher(self.draft, len(rows), writer.stamp), not rows.only_known
        index = self.draft.index
        taken: set[int] = set()
        seen: dict[tuple[object, ...], int] = {}
        products: dict[str, int] = {}
        found, unsure = [], set()
        for (item_id, variant_id, sku, options), former in zip(
            identity_of(rows), rows.listed(f.FORMER_ID), strict=True
        ):
            if (product := products.get(item_id)) is None:
                # A variation may name its parent by SKU.
                by_sku = index.other_ids.get(item_id) if former and index.product(item_id) < 0 else None
                product = matcher.product(item_id, may_add=may_add) if by_sku is None else by_sku
                products[item_id] = product
            key = (product, variant_id) if variant_id else (product, sku, options)
            if product < 0:
                variant = NONE
            elif (variant := seen.get(key, NONE)) < 0:
                if former:
                    matcher.absorb(former, product)
                variant = seen[key] = matcher.variant(
                    product, variant_id, sku, options, taken, may_add=may_add
                )
                taken.add(variant)
            if variant < 0:
                unsure.add(product)
            found.append(variant)
        named = [product for product in dict.fromkeys(products.values()) if product >= 0]
        self._settle(matcher.finish(), writer)
        kept = [at for at, variant in enumerate(found) if variant >= 0]
        if rows.is_whole:
            self._keep_only(taken - {NONE}, named, unsure, writer)
        writer.to_variants(rows.taken(kept), indices([found[at] for at in kept]))
        return named

    def _keep_only(
        self, listed: set[int], products: list[int], unsure: set[int], writer: FieldWriter
    ) -> None:
        """Where a list has ids that are not known (`unsure`), they may be those of the variants that have none."""
        table, dropped = self.draft.variants, []
        for product in products:
            for variant in self.draft.index.variants_of(product):
                if variant not in listed and (product not in unsure or table.at(f.VARIANT_ID, variant)):
                    dropped.append(variant)
        writer.same(table, f.LISTED, indices(sorted(listed)), True)
        writer.same(table, f.LISTED, indices(dropped), False)
        sure = [product for product in products if product not in unsure]
        writer.same(self.draft.products, f.VARIANTS_LISTED, indices(sure), True)

    def _either(self, rows: ChangeRows, writer: FieldWriter) -> list[int]:
        matcher = Matcher(self.draft, len(rows), writer.stamp)
        names = zip(identity_of(rows), rows.listed("group_id"), strict=True)
        found = [self._named(matcher, rows, *ids[:3], group_id) for ids, group_id in names]
        matches = matcher.finish()
        self._settle(matches, writer)
        item_ids, is_new = rows.listed(f.ITEM_ID), set(matches.new_products)
        named = [product for product, _ in found if product >= 0]
        self._settle_in_market(rows, named, writer)
        whole = [at for at, (product, variant) in enumerate(found) if product >= 0 and variant < 0]
        parts = [at for at, (_, variant) in enumerate(found) if variant >= 0]
        if whole:
            products = [found[at][0] for at in whole]
            self._write_products(rows.taken(whole), products, [item_ids[at] for at in whole], writer)
        if parts:
            writer.to_variants(
                rows.taken(parts).only(rows.values.keys() - f.PRODUCT_FIELDS),
                indices([found[at][1] for at in parts]),
            )
            # A row that joins a group has its own title, which names the product only if that is new.
            groups = rows.listed("group_id")
            describing = [at for at in parts if not groups[at] or found[at][0] in is_new]
            writer.to_products(
                rows.taken(describing).only(f.PRODUCT_FIELDS), indices([found[at][0] for at in describing])
            )
        writer.fill(self.draft.products, f.LISTED, indices(named), True)
        if f.AVAILABLE in rows.values:
            self._switch(rows, found, writer)
        return named

    def _named(
        self,
        matcher: Matcher,
        rows: ChangeRows,
        item_id: str,
        variant_id: str | None,
        sku: str | None,
        group_id: str | None,
    ) -> tuple[int, int]:
        """The product that a row names, and the variant unless the row is about the whole product."""
        index = self.draft.index
        if group_id and group_id != item_id:
            product = matcher.group(item_id, group_id)
            return product, matcher.variant(product, variant_id or item_id, sku, None, set())
        product, variant = index.product(item_id), NONE
        if product < 0 <= (variant := index.variant(item_id)):
            product = matcher.owners[variant]
        elif product >= 0:
            variant = NONE
        elif NONE in (index.skus.get(item_id), index.variant_ids.get(item_id)):
            if self.strict and matcher.is_live:
                raise DataError(
                    f"Several products have a variant {item_id!r}. Give the product's id, and `sku`."
                )
            return NONE, NONE
        elif (other := index.other_ids.get(item_id)) is not None:
            product = other
        elif rows.only_known:
            return NONE, NONE
        else:
            product = matcher.add_product(item_id)
        if variant_id or sku:
            by_id = index.variant(variant_id)
            is_known = by_id >= 0 and matcher.owners[by_id] == product
            known_id = matcher.variant_ids[by_id] if is_known else variant_id
            return product, matcher.variant(
                product, known_id, sku or (variant_id if known_id is None else None), None, set()
            )
        return product, variant if len(index.variants_of(product)) > 1 else NONE

    def _override_variants(self, rows: ChangeRows, products: list[int], writer: FieldWriter) -> None:
        """An attribute that is set for a whole product replaces its variants' own. Their pictures stay."""
        table = self.draft.variants
        names = [name for name in rows.values if f.is_attribute(name) and table.get(name, rows.market)]
        for name in set(names).difference(f.OFFER_FIELDS, f.LINKS):
            given = (
                product
                for product, value in zip(products, rows.listed(name), strict=True)
                if value is not None
            )
            members = chain.from_iterable(map(self.draft.index.variants_of, given))
            writer.same(table, name, np.fromiter(members, np.int32), None, rows.market)

    def _settle_in_market(self, rows: ChangeRows, products: list[int], writer: FieldWriter) -> None:
        """A product is sold in a market that it has values for. One first listed for a market is sold only there."""
        if rows.market == f.EVERYWHERE or rows.only_known:
            return
        table = self.draft.products
        first = indices([product for product in products if table.at(f.LISTED, product) is None])
        writer.same(table, f.INCLUDED, first, False)
        writer.same(table, f.HOME_MARKET, first, rows.market)
        if f.INCLUDED not in rows.values:
            unsaid = [product for product in products if table.at(f.INCLUDED, product, rows.market) is None]
            writer.same(table, f.INCLUDED, indices(unsaid), True, rows.market)

    def _switch(self, rows: ChangeRows, found: list[tuple[int, int]], writer: FieldWriter) -> None:
        """Being made available also brings back what a list left out, or called out of stock with no count."""
        products, variants = self.draft.products, self.draft.variants
        switched: dict[tuple[bool, str, str, bool | None], list[int]] = defaultdict(list)
        for (product, variant), is_on in zip(found, rows.listed(f.AVAILABLE), strict=True):
            if product < 0 or is_on is None:
                continue
            if len(members := self.draft.index.variants_of(product)) == 1:  # then the two switches are one
                switched[True, f.AVAILABLE, rows.market, is_on].append(product)
            if not is_on:
                continue
            if variant < 0 and all(variants.at(f.AVAILABLE, each, rows.market) is False for each in members):
                switched[False, f.AVAILABLE, rows.market, True] += members
            if variant < 0 or len(members) == 1:
                switched[True, f.LISTED, f.EVERYWHERE, True].append(product)
                if rows.market != f.EVERYWHERE:
                    switched[True, f.INCLUDED, rows.market, True].append(product)
            if (variant := members[0] if len(members) == 1 else variant) >= 0:
                switched[False, f.LISTED, f.EVERYWHERE, True].append(variant)
                if variants.at(f.IN_STOCK, variant, rows.market) is False and f.STOCK not in rows.values:
                    switched[False, f.IN_STOCK, rows.market, None].append(variant)
        for (of_products, name, layer, value), targets in switched.items():
            writer.same(products if of_products else variants, name, indices(targets), value, layer)

    def _settle(self, matches: MatchOutcome, writer: FieldWriter) -> None:
        """Give products and variants that were just added or merged their first state."""
        products, variants, stamp = self.draft.products, self.draft.variants, writer.stamp
        self.touched.update(matches.merged, matches.new_products)
        if matches.new_products:
            added = indices(matches.new_products)
            if stamp.origin == Origin.LIVE:
                writer.fill(products, f.ADDED_AT, added, datetime.fromtimestamp(stamp.as_of, UTC))
            if (whole_range := self.chronology.whole_range) and whole_range.as_of > stamp.as_of:
                self.writer(whole_range).same(products, f.LISTED, added, False)
        if (
            matches.new_variants
            and (lists := products.get(f.VARIANTS_LISTED))
            and self.chronology.latest > stamp.as_of
        ):
            for variant in matches.new_variants:  # late news of a variant that a newer list does not have
                if (newer := lists.stamp_at(variants.at(f.OWNER, variant))) and newer.as_of > stamp.as_of:
                    self.writer(newer).same(variants, f.LISTED, indices([variant]), False)
        writer.same(variants, f.LISTED, indices(matches.twins), False)
        if matches.absorbed:
            self._hand_down(matches.absorbed, writer)

    def _hand_down(self, absorbed: Sequence[tuple[int, int]], writer: FieldWriter) -> None:
        """A product that has become a variant takes its size, picture and state along."""
        products, variants = self.draft.products, self.draft.variants
        for (name, layer), stored in list(products.fields.items()):
            is_state = name in _OF_A_FORMER_PRODUCT
            if not is_state and (not f.is_attribute(name) or name in (f.ITEM_ID, f.PRICE, *f.PRODUCT_FIELDS)):
                continue
            moved = [(former, variant) for former, variant in absorbed if stored.at(former) is not None]
            moved = [pair for pair in moved if variants.at(name, pair[1], layer) is None]
            formers = indices([former for former, _ in moved])
            writer.write(
                variants, name, indices([variant for _, variant in moved]), stored.series(formers), layer
            )
            if is_state:
                writer.same(products, name, formers, None, layer)


def mostly_titled(records: CatalogueTables) -> bool:
    products = records.products
    is_titled = products.series("title").is_not_null() | products.series("title", f.FROM_ORDERS).is_not_null()
    counted = products.series(f.MERGED_INTO).is_null() & products.series(f.LISTED).fill_null(True)
    return bool(2 * (is_titled & counted).sum() > counted.sum())
