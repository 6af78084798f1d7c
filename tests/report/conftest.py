import pytest

from tests.browser import browser  # noqa: F401
from tests.cli.conftest import command  # noqa: F401
from tests.report.cases import text_of
from tests.studies.conftest import in_this_process  # noqa: F401


@pytest.fixture
def words(tmp_path):
    return lambda results, **options: text_of(results.report(tmp_path / "report.html", **options))
