from tests.studies.conftest import in_this_process  # noqa: F401
