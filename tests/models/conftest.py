import numpy as np
import pytest


@pytest.fixture
def without_person():
    """Gives a model's personal arrays as an erasure leaves them."""

    def blanked(model, data, row):
        origins = np.arange(data.n_people, dtype=np.int32)
        origins[row] = -1
        return model.for_people(model.state, origins, len(data.users) + len(data.visitors))

    return blanked
