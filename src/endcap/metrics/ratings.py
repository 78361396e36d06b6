"""How far predicted ratings fall from the real ones."""

from math import sqrt

import numpy as np

from endcap.arrays import Array
from endcap.metrics.intervals import Estimate, clustered, estimate


def rmse(predicted: Array, actual: Array, people: Array | None = None) -> Estimate:
    """Root mean squared error. Given `people`, the interval allows for one person's errors being alike."""
    squares = np.subtract(predicted, actual, dtype=np.float64) ** 2
    return Estimate(*(sqrt(max(value, 0)) for value in estimate(clustered(squares, people))))


def mae(predicted: Array, actual: Array, people: Array | None = None) -> Estimate:
    """Mean absolute error."""
    return estimate(clustered(np.abs(np.subtract(predicted, actual, dtype=np.float64)), people))
