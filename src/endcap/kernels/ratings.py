"""Fitting and predicting ratings: biases, gradient descent, ridge regressions and neighbours' means."""

import numpy as np

from endcap.arrays import Array, Floats, Indices, Offsets
from endcap.kernels.compiling import kernel, subroutine
from endcap.kernels.simd import Width, dot, load, prefetch, store, zeros

_AHEAD = 4  # entries between asking for a row and using it
_SETTLED = 1e-4  # a sweep's largest step, as a share of the largest coefficient
COSINE, PEARSON, JACCARD = range(3)


@kernel()
def row_biases(
    offsets: Offsets, items: Indices, ratings: Floats, mean: float, item_bias: Floats, damping: float
) -> Floats:
    """The mean residual of each row, as if it had `damping` more entries of 0."""
    biases = np.zeros(len(offsets) - 1, np.float32)
    for row in range(len(biases)):
        total = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            total += ratings[at] - mean - item_bias[items[at]]
        if offsets[row + 1] > offsets[row]:
            biases[row] = total / (damping + offsets[row + 1] - offsets[row])
    return biases


@kernel()
def biased_epoch(
    offsets: Offsets,
    items: Indices,
    deviations: Floats,
    people: Floats,
    person_bias: Floats,
    factors: Floats,
    item_bias: Floats,
    rate: np.float32,
    keep: np.float32,
    width: Width,
) -> float:
    """One step for each entry, which multiplies what it touches by `keep`. Returns the summed squared error."""
    total = 0.0
    for row in range(len(offsets) - 1):
        person, bias = load(people, row, width), person_bias[row]
        for at in range(offsets[row], offsets[row + 1]):
            prefetch(factors, items[min(at + _AHEAD, len(items) - 1)], width)
            item = items[at]
            other = load(factors, item, width)
            error = deviations[at] - item_bias[item] - bias - dot(person, other)
            step = rate * error
            total += error * error
            bias, item_bias[item] = keep * bias + step, keep * item_bias[item] + step
            store(factors, item, keep * other + step * person)
            person = keep * person + step * other
        store(people, row, person)
        person_bias[row] = bias
    return total


@kernel()
def implicit_epoch(
    offsets: Offsets,
    items: Indices,
    deviations: Floats,
    met_offsets: Offsets,
    met: Indices,
    people: Floats,
    person_bias: Floats,
    factors: Floats,
    item_bias: Floats,
    implicit: Floats,
    rate: np.float32,
    keep: np.float32,
    width: Width,
) -> float:
    """As `biased_epoch`, where a person's vector includes the scaled sum of the `implicit` rows they met.

    Every step moves all of those rows alike, and their sum as far as the person's own vector. So the loop
    follows the whole vector alone, and the rows take their share once: linear in a row's length, and exact.
    """
    total = 0.0
    for row in range(len(offsets) - 1):
        if offsets[row] == offsets[row + 1]:
            continue
        share = 1 / np.sqrt(met_offsets[row + 1] - met_offsets[row])
        summed = zeros(width)
        for at in range(met_offsets[row], met_offsets[row + 1]):
            summed = summed + load(implicit, met[at], width)
        start = whole = load(people, row, width) + share * summed
        bias, kept = person_bias[row], np.float32(1)
        for at in range(offsets[row], offsets[row + 1]):
            item = items[at]
            other = load(factors, item, width)
            error = deviations[at] - item_bias[item] - bias - dot(whole, other)
            step = rate * error
            total += error * error
            bias, item_bias[item] = keep * bias + step, keep * item_bias[item] + step
            store(factors, item, keep * other + step * whole)
            whole, kept = keep * whole + (step + step) * other, kept * keep
        person_bias[row] = bias
        moved = 0.5 * (whole - kept * start)
        store(people, row, kept * load(people, row, width) + moved)
        for at in range(met_offsets[row], met_offsets[row + 1]):
            store(implicit, met[at], kept * load(implicit, met[at], width) + share * moved)
    return total


@kernel(fastmath={"reassoc", "contract"})
def sweep_rows(
    offsets: Offsets,
    items: Indices,
    ratings: Floats,
    factors: Floats,
    expected: Floats,
    priors: Floats,
    penalties: Floats,
    penalty_per_entry: float,
    nonnegative: bool,
    sweeps: int,
    noise: Floats,
    solutions: Floats,
) -> float:
    """Move each row of `solutions`, by coordinate descent, to explain `ratings - expected` from `factors`.

    A column of `solutions` beyond those of `factors` is an intercept. Each coefficient is drawn towards its
    prior by its penalty. Given `noise` (rows, sweeps x width), normal with the ratings' own spread, the sweeps
    are Gibbs draws instead. Returns the summed squared error that is left.
    """
    given, width = np.uint64(factors.shape[1]), np.uint64(solutions.shape[1])
    longest = 0
    for row in range(len(solutions)):
        longest = max(longest, offsets[row + 1] - offsets[row])
    # The last column holds the targets, so that one matrix product gives all the sums.
    design = np.ones((longest, solutions.shape[1] + 1), np.float32)
    sums = np.empty((design.shape[1], design.shape[1]), np.float32)
    residuals = np.empty(width, np.float32)
    total = 0.0
    for row in range(len(solutions)):
        first, count = offsets[row], offsets[row + 1] - offsets[row]
        for at in range(count):
            item = np.uint64(items[first + at])
            for column in range(given):
                design[at, column] = factors[item, column]
            design[at, width] = ratings[first + at] - expected[item]
        if count:
            np.dot(design[:count].T, design[:count], sums)
        else:
            sums.fill(0)

        for column in range(width):
            residual = sums[width, column]
            for other in range(width):
                residual -= sums[column, other] * solutions[row, other]
            residuals[column] = residual
        extra = np.float32(penalty_per_entry * count)
        for sweep in range(sweeps):
            largest_step, largest = np.float32(0), np.float32(0)
            for column in range(width):
                old, penalty = solutions[row, column], penalties[column] + extra
                precision = sums[column, column] + penalty
                new = old + (residuals[column] + penalty * (priors[row, column] - old)) / precision
                if noise.shape[1]:
                    new += noise[row, sweep * np.int64(width) + np.int64(column)] / np.sqrt(precision)
                if nonnegative and new < 0:
                    new = np.float32(0)
                step = new - old
                solutions[row, column] = new
                for other in range(width):
                    residuals[other] -= step * sums[column, other]
                largest_step, largest = max(largest_step, abs(step)), max(largest, abs(new))
            if largest_step <= _SETTLED * largest:
                break

        total += sums[width, width]
        for column in range(width):
            total -= solutions[row, column] * (sums[width, column] + residuals[column])
    return total


@kernel(fastmath={"reassoc", "contract"})
def solve_rows(
    offsets: Offsets,
    items: Indices,
    ratings: Floats,
    factors: Floats,
    expected: Floats,
    penalties: Floats,
    penalty_per_entry: float,
    solutions: Floats,
) -> None:
    """Where `sweep_rows` would settle, with an intercept and no constraint. `solutions` starts as the priors.

    Conjugate gradients form no width-by-width matrix, so a short row is cheap however many factors there are.
    """
    given, width = np.uint64(factors.shape[1]), np.uint64(solutions.shape[1])
    residuals, direction, image = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for row in range(len(solutions)):
        extra = np.float32(penalty_per_entry * (offsets[row + 1] - offsets[row]))
        for column in range(width):
            direction[column], residuals[column] = solutions[row, column], 0
        first_size = size = 0.0
        # The first turn finds the gradient at the prior, and each later one takes a step.
        for turn in range(2 * solutions.shape[1] + 1):
            for column in range(width):
                image[column] = (penalties[column] + extra) * direction[column] if turn else 0
            for at in range(offsets[row], offsets[row + 1]):
                item = np.uint64(items[at])
                along = direction[given] if turn else direction[given] + expected[item] - ratings[at]
                for column in range(given):
                    along += factors[item, column] * direction[column]
                for column in range(given):
                    image[column] += along * factors[item, column]
                image[given] += along
            curvature = np.float32(0)
            for column in range(width):
                curvature += direction[column] * image[column]
            step = np.float32(size / curvature if turn else 1)
            new_size = 0.0
            for column in range(width):
                solutions[row, column] += step * direction[column] if turn else 0
                residuals[column] -= step * image[column]
                new_size += residuals[column] * residuals[column]
            first_size = first_size if turn else new_size
            if new_size <= max(first_size * _SETTLED**2, 1e-20):
                break
            carry, size = np.float32(new_size / size if turn else 0), new_size
            for column in range(width):
                direction[column] = residuals[column] + carry * direction[column]


@subroutine(inline="always")
def _similarity(sums: Array, other: int, measure: int, entries: int) -> float:
    """Over the entries that two rows share. `entries` counts those of both rows."""
    shared, dot, own_squares, other_squares = sums[other, 0], sums[other, 1], sums[other, 2], sums[other, 3]
    if measure == JACCARD:
        return shared / (entries - shared)
    if measure == PEARSON:
        own_total, other_total = sums[other, 4], sums[other, 5]
        dot = shared * dot - own_total * other_total
        own_squares = shared * own_squares - own_total**2
        other_squares = shared * other_squares - other_total**2
    spread = own_squares * other_squares
    return dot / np.sqrt(spread) if spread > 1e-12 else 0.0


@kernel()
def neighbour_means(
    anchors: tuple[Offsets, Indices, Floats],
    others: tuple[Offsets, Indices, Floats],
    other_lengths: Offsets,
    centres: Array,
    rules: tuple[int, float, int, int],
    asks: tuple[Offsets, Indices],
    votes: tuple[Offsets, Indices, Floats],
    usual: Array,
    rows: tuple[int, int],
) -> Floats:
    """For each ask of the anchors (start, stop), the mean of its k most similar voters' votes, or NaN.

    Anchors and others are rows over the same columns; `others` is held by column, and `centres` is taken
    from both. An ask names a row of `votes`, whose entries are others; a vote counts less the voter's `usual`.
    `rules` are the measure, shrinkage, minimum support and k. Of equally similar voters the first stay.
    """
    offsets, columns, values = anchors
    other_offsets, holders, held = others
    ask_offsets, asked = asks
    vote_offsets, voters, stars = votes
    measure, shrinkage, min_support, k = rules
    sums, similar = np.zeros((len(usual), 6)), np.zeros(len(usual))
    touched = np.empty(len(usual) + 1, np.uint32)
    nearest, chosen = np.empty(k), np.empty(k, np.int64)
    means = np.full(ask_offsets[rows[1]] - ask_offsets[rows[0]], np.nan, np.float32)
    for row in range(*rows):
        if ask_offsets[row] == ask_offsets[row + 1]:
            continue
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            column = columns[at]
            centre = centres[column]
            own = values[at] - centre
            for place in range(np.uint64(other_offsets[column]), np.uint64(other_offsets[column + 1])):
                other, theirs = np.uint32(holders[place]), held[place] - centre
                touched[np.uint64(count)] = other
                count += sums[other, 0] == 0
                sums[other, 0] += 1
                sums[other, 1] += own * theirs
                sums[other, 2] += own * own
                sums[other, 3] += theirs * theirs
                if measure == PEARSON:
                    sums[other, 4] += own
                    sums[other, 5] += theirs
        for other in touched[:count]:
            shared, entries = sums[other, 0], offsets[row + 1] - offsets[row] + other_lengths[other]
            if shared >= min_support:
                similar[other] = _similarity(sums, other, measure, entries) * (shared / (shared + shrinkage))
            for part in range(6):
                sums[other, part] = 0
        for ask in range(ask_offsets[row], ask_offsets[row + 1]):
            filled, floor = 0, 0.0
            for vote in range(vote_offsets[asked[ask]], vote_offsets[asked[ask] + 1]):
                weight = similar[np.uint32(voters[np.uint64(vote)])]
                if weight > floor:
                    slot = min(filled, k - 1)
                    while slot > 0 and weight > nearest[np.uint64(slot - 1)]:
                        nearest[np.uint64(slot)] = nearest[np.uint64(slot - 1)]
                        chosen[np.uint64(slot)] = chosen[np.uint64(slot - 1)]
                        slot -= 1
                    nearest[slot], chosen[slot] = weight, vote
                    filled = min(filled + 1, k)
                    floor = nearest[k - 1] if filled == k else 0.0
            total, weights = 0.0, 0.0
            for slot in range(filled):
                total += nearest[slot] * (stars[chosen[slot]] - usual[voters[chosen[slot]]])
                weights += nearest[slot]
            if filled:
                means[ask - ask_offsets[rows[0]]] = total / weights
        for other in touched[:count]:
            similar[other] = 0
    return means
