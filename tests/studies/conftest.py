import pytest

import dcv


@pytest.fixture(autouse=True)
def in_this_process():
    """So that spies can be read. A test that asks for workers overrides it."""
    with dcv.options(n_jobs=1):
        yield
