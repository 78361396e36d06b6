"""Features of a row's own past with each candidate, or with the candidate's group."""

import numpy as np

from endcap.arrays import Floats, Indices, Offsets, Times
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.ranker.seeds import LASTING, MONTH, RECENT, WEEK, DecayedEvents

NEVER = 1e6  # days or steps since something that has not happened
_DAY = 86400.0
_PURCHASE = 0  # `data.events.Kind`
_STEPS_A_DAY = 64  # breaks ties between events of one day, and stands in for time where there is none
_PRIOR_COUNT = 0.3  # keeps the lift of a rare product near 1


@subroutine()
def _mark(candidates: Indices, slots: Indices) -> None:
    """Give each of one row's candidates its place, counted from 1."""
    for place in range(len(candidates)):
        if candidates[place] >= 0:
            slots[candidates[place]] = place + 1


@subroutine()
def _unmark(candidates: Indices, slots: Indices) -> None:
    for item in candidates:
        slots[max(item, 0)] = 0


CUSTOMER_FEATURES = ("recent events", "events", "orders and steps", "order size", "days away", "last action")


@kernel()
def customer_features(events: DecayedEvents, now: float, out: Floats) -> None:
    """The same for all of a row's candidates."""
    recent_events, n_events, n_steps, order_size, days_away, last_action = out
    for row in range(len(events.offsets) - 1):
        start, stop = events.offsets[row], events.offsets[row + 1]
        if stop == start:
            continue
        recent = np.float32(0)
        for at in range(start, stop):
            if events.weights[at] > 0:
                recent += events.decay[at, MONTH]
        steps, away = events.steps[start] + 1, max(now - events.times[stop - 1], 0.0) / _DAY
        for place in range(out.shape[2]):
            recent_events[row, place], n_events[row, place] = recent, stop - start
            n_steps[row, place], order_size[row, place] = steps, (stop - start) / steps
            days_away[row, place], last_action[row, place] = away, events.kinds[stop - 1]


OWN_FEATURES = (
    *("times", "lasting", "last few orders", "last month", "last week", "days since", "steps since"),
    *("days since first", "share of orders", "purchases", "quantity", "last action", "last gap"),
    *("repurchase cycle", "due", "share of recent orders"),
)


@kernel()
def own_features(
    events: DecayedEvents,
    now: float,
    cycles: Floats,
    candidates: Indices,
    slots: Indices,
    out: Floats,
    repeats: Floats,
) -> None:
    """A product counts once a step. `repeats` gets the share of the row's events that repeat a candidate."""
    (
        times,
        lasting,
        last_few_orders,
        last_month,
        last_week,
        days_since,
        steps_since,
        days_since_first,
        share_of_orders,
        purchases,
        quantity,
        last_action,
        last_gap,
        cycle,
        due,
        share_of_recent_orders,
    ) = out
    offsets, items, kinds, values, weights, moments, steps, decay = events
    width = candidates.shape[1]
    first_step = np.empty(width, np.float32)
    for row in range(len(candidates)):
        start, stop = offsets[row], offsets[row + 1]
        _mark(candidates[row], slots)
        occasions, repeated = np.float32(1e-9), 0
        for at in range(start, stop):
            if at == start or steps[at] != steps[at - 1]:
                occasions += decay[at, LASTING]
            place = slots[items[at]] - 1
            if place < 0 or weights[at] <= 0:
                continue
            age = max(now - moments[at], 0.0) / _DAY
            if times[row, place] == 0:
                days_since_first[row, place], first_step[place] = age, steps[at]
            elif steps[at] == steps_since[row, place]:
                continue
            else:
                last_gap[row, place] = days_since[row, place] - age
                repeated += 1
            times[row, place] += 1
            lasting[row, place] += decay[at, LASTING]
            last_few_orders[row, place] += decay[at, RECENT]
            last_month[row, place] += decay[at, MONTH]
            last_week[row, place] += decay[at, WEEK]
            days_since[row, place], steps_since[row, place] = age, steps[at]
            last_action[row, place] = kinds[at]
            if kinds[at] == _PURCHASE:
                purchases[row, place] += 1
                quantity[row, place] = values[at] if values[at] > 0 else 1
        for place in range(width - 1, -1, -1):
            item = max(candidates[row, place], 0)
            repeats[row, place] = repeated / max(stop - start, 1)
            if slots[item] - 1 > place:  # a candidate that is listed twice was counted in its later place
                for feature in range(len(out)):
                    out[feature, row, place] = out[feature, row, slots[item] - 1]
            elif times[row, place] == 0:
                days_since[row, place], steps_since[row, place] = NEVER, NEVER
            else:
                share_of_orders[row, place] = times[row, place] / (first_step[place] + 2)
                share_of_recent_orders[row, place] = lasting[row, place] / (occasions + 1)
                # The product's usual gap counts as one of the row's own.
                span = days_since_first[row, place] - days_since[row, place]
                cycle[row, place] = (span + cycles[item]) / times[row, place]
                due[row, place] = (days_since[row, place] + 1) / (cycle[row, place] + 1)
        _unmark(candidates[row], slots)


EXPOSURE_FEATURES = tuple(
    f"{span} {name}" for span in ("lasting", "recent") for name in ("chances", "lift", "outlook")
)


@kernel(fastmath={"reassoc", "contract"})
def exposure_features(
    events: DecayedEvents,
    period_ends: Times,
    shares: Floats,
    present: Floats,
    candidates: Indices,
    slots: Indices,
    out: Floats,
) -> None:
    """Over months and over the last month: the count that the crowd's habits predict, the lift, lift x `present`.

    `shares` is (items, periods), oldest first: each item's share of all the events of a period.
    """
    offsets, items, _, _, weights, times, steps, decay = events
    width, periods = candidates.shape[1], len(period_ends)
    activity, counts = np.empty((2, periods), np.float32), np.empty((2, width + 1), np.float32)
    counted_step = np.empty(width + 1)
    for row in range(len(candidates)):
        activity[:], counts[:], counted_step[:], period = 0, 0, -1, 0
        _mark(candidates[row], slots)
        for at in range(offsets[row], offsets[row + 1]):
            while period < periods - 1 and times[at] > period_ends[period]:
                period += 1
            if weights[at] > 0:
                activity[0, period] += decay[at, LASTING]
                activity[1, period] += decay[at, MONTH]
                slot = slots[items[at]]
                if slot and counted_step[slot] != steps[at]:
                    counted_step[slot] = steps[at]
                    counts[0, slot] += decay[at, LASTING]
                    counts[1, slot] += decay[at, MONTH]
        for span in range(2):
            chances, lift, outlook = out[3 * span], out[3 * span + 1], out[3 * span + 2]
            for place in range(width):
                item, expected = max(candidates[row, place], 0), np.float32(0)
                for period in range(periods):
                    expected += activity[span, period] * shares[item, period]
                prior = np.float32(_PRIOR_COUNT)
                chances[row, place] = expected
                lift[row, place] = (counts[span, slots[item]] + prior) / (expected + prior)
                outlook[row, place] = lift[row, place] * present[item]
        _unmark(candidates[row], slots)


GROUP_FEATURES = ("lasting", "recent", "days since", "product's share", "expected", "lift")


@kernel()
def group_features(
    events: DecayedEvents,
    now: float,
    groups: Indices,
    share_of_group: Floats,
    groups_share: Floats,
    candidates: Indices,
    slots: Indices,
    out: Floats,
) -> None:
    """`groups` gives each item's group or -1; the shares are its own of the group's sales, and the group's of all."""
    lasting_share, recent_share, days_since, product_share, expected, lift = out
    offsets, items, _, _, weights, times, steps, decay = events
    width = candidates.shape[1]
    lasting, recent = np.empty(width + 1, np.float32), np.empty(width + 1, np.float32)
    latest = np.empty(width + 1, np.int64)
    for row in range(len(candidates)):
        lasting[:], recent[:] = 0, 0
        for place in range(width):
            if candidates[row, place] >= 0:
                slots[groups[candidates[row, place]] + 1] = place + 1
        slots[0] = 0  # items of no group
        all_lasting, all_recent = np.float32(1e-9), np.float32(1e-9)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            if weights[at] > 0:
                slot = np.uint32(slots[np.uint32(groups[np.uint32(items[at])] + 1)])
                all_lasting += decay[at, LASTING]
                all_recent += decay[at, RECENT]
                lasting[slot] += decay[at, LASTING]
                recent[slot] += decay[at, RECENT]
                latest[slot] = at
        lasting[0], recent[0] = 0, 0  # it took the groups of no candidate
        for place in range(width):
            item = max(candidates[row, place], 0)
            own = slots[groups[item] + 1]
            lasting_share[row, place] = lasting[own] / all_lasting
            recent_share[row, place] = recent[own] / all_recent
            days_since[row, place] = NEVER
            if lasting[own] > 0:
                age = max(now - times[latest[own]], 0.0) / _DAY
                days_since[row, place] = age + steps[latest[own]] / _STEPS_A_DAY
            product_share[row, place] = share_of_group[item]
            expected[row, place] = lasting_share[row, place] * share_of_group[item]
            lift[row, place] = (lasting[own] + 0.5) / (all_lasting * groups_share[item] + 0.5)
        for place in range(width):
            slots[groups[max(candidates[row, place], 0)] + 1] = 0


LOYALTY_FEATURES = (
    *("share of its type", "recent share of its type", "times passed over", "products of its type"),
    *("orders of its type", "usual gap of its type", "type due", "outlook", "usual quantity"),
)


@kernel()
def loyalty_features(
    events: DecayedEvents, now: float, types: Indices, candidates: Indices, slots: Indices, out: Floats
) -> None:
    """How often the row chooses the candidate's type of product, and how often it is then this one.

    `slots` has room for every product and then every type.
    """
    share, recent_share, passed_over, products, orders, usual_gap, type_due, outlook, usual_quantity = out
    offsets, items, _, values, weights, times, steps, decay = events
    width, type_slots = candidates.shape[1], slots[len(types) + 1 :]
    # A row for each candidate, after row 0, which takes all that no candidate asks about.
    of_type, of_item = np.empty((width + 1, 6), np.float32), np.empty((width + 1, 4), np.float32)
    n_orders, all_shares, recent_shares, last_step, first_age, last_age = range(6)
    own_shares, own_recent_shares, orders_by_then, quantities = range(4)
    counts, distinct = np.empty(width + 1, np.float32), np.empty(width + 1, np.float32)
    for row in range(len(candidates)):
        of_type[:], of_item[:], counts[:], distinct[:] = 0, 0, 0, 0
        _mark(candidates[row], slots)
        for place in range(width):
            if candidates[row, place] >= 0 and types[candidates[row, place]] >= 0:
                type_slots[types[candidates[row, place]] + 1] = place + 1
        for at in range(offsets[row], offsets[row + 1]):
            group = type_slots[types[items[at]] + 1]
            if group == 0 or weights[at] <= 0:
                continue
            if of_type[group, n_orders] == 0 or of_type[group, last_step] != steps[at]:
                age = max(now - times[at], 0.0) / _DAY
                if of_type[group, n_orders] == 0:
                    of_type[group, first_age] = age
                of_type[group, n_orders] += 1
                of_type[group, last_step], of_type[group, last_age] = steps[at], age
                of_type[group, all_shares] += decay[at, LASTING]
                of_type[group, recent_shares] += decay[at, MONTH]
            own = slots[items[at]]
            if own and of_item[own, orders_by_then] != of_type[group, n_orders]:
                distinct[group] += counts[own] == 0
                counts[own] += 1
                of_item[own, orders_by_then] = of_type[group, n_orders]
                of_item[own, own_shares] += decay[at, LASTING]
                of_item[own, own_recent_shares] += decay[at, MONTH]
                of_item[own, quantities] += values[at] if values[at] > 0 else 1
        for place in range(width):
            item = max(candidates[row, place], 0)
            group, own = type_slots[types[item] + 1], slots[item]
            if group == 0 or of_type[group, n_orders] == 0:
                continue
            share[row, place] = of_item[own, own_shares] / (of_type[group, all_shares] + 0.5)
            recent_share[row, place] = of_item[own, own_recent_shares] / (of_type[group, recent_shares] + 0.2)
            passed_over[row, place] = of_type[group, n_orders] - of_item[own, orders_by_then]
            products[row, place] = distinct[group]
            orders[row, place] = of_type[group, all_shares]
            usual_gap[row, place] = (of_type[group, first_age] + 1) / of_type[group, n_orders]
            type_due[row, place] = of_type[group, last_age] / usual_gap[row, place]
            outlook[row, place] = recent_share[row, place] * of_type[group, all_shares]
            usual_quantity[row, place] = of_item[own, quantities] / max(counts[own], 1)
        for place in range(width):
            type_slots[types[max(candidates[row, place], 0)] + 1] = 0
        _unmark(candidates[row], slots)


OWN_ORDER_FEATURES = (
    "with the cart",
    "share of the cart's orders",
    "in like orders",
    "with the cart's types",
)


@kernel()
def own_order_features(
    events: DecayedEvents,
    cart_offsets: Offsets,
    cart_items: Indices,
    types: Indices,
    candidates: Indices,
    slots: Indices,
    out: Floats,
) -> None:
    """How often the candidate was in those of the row's own orders that held what its cart holds now."""
    together, share, alike, with_types = out
    offsets, items, _, _, weights, _, steps, decay = events
    totals = np.empty((candidates.shape[1] + 1, 3), np.float32)
    for row in range(len(candidates)):
        cart = cart_items[cart_offsets[row] : cart_offsets[row + 1]]
        totals[:] = 0
        _mark(candidates[row], slots)
        all_matches, all_type_matches, start = 0.0, 0.0, offsets[row]
        while start < offsets[row + 1]:
            stop = start + 1
            while stop < offsets[row + 1] and steps[stop] == steps[start]:
                stop += 1
            matches, type_matches = 0, 0
            for item in cart:
                has_item, has_type = False, False
                for at in range(start, stop):
                    has_item |= items[at] == item
                    has_type |= types[items[at]] == types[item]
                matches += has_item
                type_matches += has_item or (has_type and types[item] >= 0)
            if type_matches:
                left, size = decay[start, LASTING], stop - start
                all_matches += left * matches
                all_type_matches += left * type_matches**2 / size
                for at in range(start, stop):
                    if weights[at] > 0:
                        totals[slots[items[at]], 0] += left * matches
                        totals[slots[items[at]], 1] += left * matches**2 / size
                        totals[slots[items[at]], 2] += left * type_matches**2 / size
            start = stop
        totals[0] = 0
        for place in range(candidates.shape[1]):
            by_count, by_likeness, by_types = totals[slots[max(candidates[row, place], 0)]]
            together[row, place], share[row, place] = by_count, by_count / (all_matches + 1)
            alike[row, place], with_types[row, place] = by_likeness, by_types / (all_type_matches + 0.1)
        _unmark(candidates[row], slots)
