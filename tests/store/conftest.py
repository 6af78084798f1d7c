import pytest

import dcv
from tests.models import Probe, count


class Stored:
    """Runs calls with a store, and counts the fits that each makes."""

    def __init__(self, tmp_path):
        self.folder, self.log = tmp_path / "run", tmp_path / "log"
        self.model = Probe(log=self.log)

    def fits(self, call, **settings):
        before = count(self.log, "begin")
        with dcv.options(store=self.folder, **{"n_jobs": 1, **settings}):
            self.answer = call()
        return count(self.log, "begin") - before


@pytest.fixture
def stored(tmp_path):
    return Stored(tmp_path)
