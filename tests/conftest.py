import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import dcv
from dcv.scheduler import dispatch, placement
from tests.processes import local_cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """Work moves only when a test asks, so its place depends on neither load nor order.

    Unlike a fixture, this also holds in doctests and in fixtures of a wider scope.
    """
    dispatch.reason_to_stay = lambda *arguments: "the test has not asked for workers"
    # Idle threads of OpenMP and BLAS would spin on the core that the other test process needs.
    os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_THREAD_TIMEOUT="4")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Undo what the nannies of an earlier test wrote into our environment for their workers."""
    os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)


@pytest.fixture
def automatic_placement(monkeypatch):
    """Lets work move by itself, as it does for users."""
    monkeypatch.setattr(dispatch, "reason_to_stay", placement.reason_to_stay)


@pytest.fixture(autouse=True)
def ordinary_interrupts():
    """A run in the background ignores Ctrl-C, and importing dask-jobqueue takes it over."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster():
    """Two real worker processes, as a user's own cluster."""
    with local_cluster() as started:
        yield started


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(params=["process", "embedded", "cluster"])
def anywhere(request):
    """Runs a test in each of the places where work can run."""
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dcv.options(n_jobs={"process": 1, "embedded": 2}.get(request.param)):
        yield request.param


@pytest.fixture(params=["embedded", "cluster"])
def on_workers(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dcv.options(n_jobs=2):
        yield request.param
