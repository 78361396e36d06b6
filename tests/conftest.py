import pytest
from hypothesis import settings

from endcap.data.synthetic import SyntheticShop

# No deadline: an example may be the one that compiles a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def synthetic():
    return SyntheticShop()


@pytest.fixture(scope="session")
def data(synthetic):
    return synthetic.dataset()


@pytest.fixture(scope="session")
def engine(data):
    """The default engine on the synthetic shop. Shared: do not change it."""
    from endcap.training.train import train

    return train(data)
