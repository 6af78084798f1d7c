import pytest

import dcv
from dcv.partitions.capacity import Capacity
from tests.partitions.tables import CUTS


@pytest.fixture(autouse=True)
def in_this_process():
    with dcv.options(n_jobs=1):
        yield


@pytest.fixture(params=CUTS)
def cuts(request):
    return request.param


@pytest.fixture
def small_workers(monkeypatch):
    """Room for a partition of the test table, but not for a training split."""
    monkeypatch.setattr(Capacity, "of", lambda placement: Capacity(3, 20_000))
