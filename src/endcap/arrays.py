"""The array types that cross module borders. One type a role keeps each kernel to one compilation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int32]  # items, people, baskets; -1 is none
Offsets = NDArray[np.int64]
Floats = NDArray[np.float32]
Times = NDArray[np.float64]  # seconds since 1970, UTC
Codes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
