"""The hash that kernels use for their scratch tables: `(key * MULTIPLIER >> SHIFT) & (size - 1)`."""

MULTIPLIER = 2654435761  # Knuth's: 2**32 divided by the golden ratio
SHIFT = 12  # the low bits of the product mix poorly
