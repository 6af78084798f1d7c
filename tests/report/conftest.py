from tests.browser import browser  # noqa: F401
from tests.studies.conftest import in_this_process  # noqa: F401
