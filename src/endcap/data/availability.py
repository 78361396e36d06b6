"""Which products a dataset offers, and why not the others, as far as training needs to tell them apart."""

from enum import IntEnum

import numpy as np

from endcap.arrays import Codes
from endcap.catalogue.offers import Availability


class Status(IntEnum):
    """The model files of format 1 hold these numbers."""

    OFFERED = 0
    UNAVAILABLE = 1  # the catalogue says so
    RETIRED = 2  # nothing is known of its stock, and it stopped selling
    NOT_A_PRODUCT = 3  # postage, a fee, an adjustment, or an index that is no longer in use
    UNLISTED = 4  # ordered once, but missing from a catalogue that tracks stock
    NOT_YET = 5  # unknown at a backtest's cut


_PAIRS = {
    Status.OFFERED: Availability.ON_SALE,
    Status.UNAVAILABLE: Availability.SWITCHED_OFF,
    Status.RETIRED: Availability.STOPPED_SELLING,
    Status.NOT_A_PRODUCT: Availability.NOT_A_PRODUCT,
    Status.UNLISTED: Availability.UNLISTED,
    Status.NOT_YET: Availability.NOT_YET,
}
_STATUS_OF = {each: status for status, each in _PAIRS.items()} | {Availability.UNUSED: Status.NOT_A_PRODUCT}


def statuses_of(availabilities: Codes) -> Codes:
    return np.array([_STATUS_OF.get(each, Status.UNAVAILABLE) for each in Availability], np.uint8)[
        availabilities
    ]


def availabilities_of(statuses: Codes) -> Codes:
    return np.array([_PAIRS[each] for each in Status], np.uint8)[statuses]
