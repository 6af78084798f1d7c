import contextlib

import pytest

import dcv
from dcv.findings import finding


@pytest.fixture(autouse=True)
def errors_show(monkeypatch):
    """A check that raises would otherwise pass for a quiet one."""
    monkeypatch.setattr(finding, "suppress", lambda *_: contextlib.nullcontext())
    with dcv.options(n_jobs=1):
        yield
