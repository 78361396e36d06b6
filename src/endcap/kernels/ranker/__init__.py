"""The ranker's loops: seed items, candidates, features, scores and reasons.

A feature kernel fills `out`, which is (features, rows, candidates) and zero to begin with, in the order of the
names that stand above it. A candidate of -1 is padding. `slots`, `sums` and `totals` are scratch arrays with an
entry for each product or term: a kernel finds them zero, and leaves them so.
"""
