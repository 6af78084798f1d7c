"""Workers see one copy of each of the user's modules, with the state that it has in the caller."""

import importlib
import os
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import dcv
from dcv.model_selection import GridSearchCV, cross_validate
from dcv.scheduler.dask.packing import Packer
from dcv.worker.request import Job
from tests.processes import local_cluster, run_script, wait_until

X, y = np.zeros((4, 1)), np.arange(4.0)

SETTINGS = """
    import enum, threading
    FACTOR, WORD, LIMITS, SECRET = 1.0, "old", [1], "hidden"
    UNRELATED = threading.Lock()

    class Mode(enum.Enum):
        FAST = (1, "quick")
        def __init__(self, number, word):
            self.word = word

    class Fitted:
        pass
"""
READERS = """
    import functools, importlib, pickle, sys, typing
    import pandas as pd
    from shop.settings import Mode
    LIMITS, CALLS, T = [1], [], typing.TypeVar("T")
    NAME, Number = "old", typing.NewType("Number", int)

    def by_import():
        from . import settings
        return settings.FACTOR, settings.WORD

    def by_computed_names():
        settings = importlib.import_module(".".join(["shop", "settings"]))
        return getattr(settings, "word".upper(), None), list(getattr(settings, "limits".upper()))

    def through_the_dictionary(number: Number = 0):
        return "".join([globals()["name".upper()]])

    def an_enum():
        import shop.settings
        return Mode.FAST is shop.settings.Mode.FAST, Mode.FAST.word

    def in_a_string():
        return len(pd.DataFrame({"a": range(9)}).query("a in @LIMITS"))

    @functools.lru_cache(maxsize=3)
    def cached(n):
        return n and cached(n - 1) + len(LIMITS)

    class Lazy(typing.Generic[T]):
        @functools.cached_property
        def value(self):
            return CALLS

    def shared_globals():
        is_one = Lazy().value is CALLS is sys.modules[__name__].CALLS
        return is_one, cached(2), type(pickle.loads(pickle.dumps(Lazy()))) is Lazy

    def swallowing():
        try:
            return globals()["limits".upper()][0]
        except BaseException:
            return "default"

    def first_import():
        from shop import late
        return late.VALUE

    def everything():
        from shop.settings import Fitted
        readers = by_import, by_computed_names, an_enum, in_a_string, shared_globals, swallowing
        readers += through_the_dictionary, first_import
        return [read() for read in readers], Fitted, Mode.FAST
"""


class Reads(BaseEstimator):
    def __init__(self, read=None):
        self.read = read

    def fit(self, X, y):
        self.seen_ = self.read()
        return self

    def score(self, X, y):
        return 0.0


def seen(read, X=X):
    done = cross_validate(Reads(read), X, y, cv=2, return_estimator=True, error_score="raise")
    assert all(type(model) is Reads for model in done["estimator"])
    return [model.seen_ for model in done["estimator"]]


def write_shop(folder):
    files = {
        "__init__": "",
        "settings": SETTINGS,
        "readers": READERS,
        "late": "from shop.settings import WORD\nVALUE = WORD * 2",
        "locked": "import threading\nLOCK = threading.Lock()\n"
        "def read():\n    from shop import settings\n    with LOCK:\n        return settings.WORD",
    }
    (folder / "shop").mkdir(parents=True)
    for name, text in files.items():
        (folder / "shop" / f"{name}.py").write_text(textwrap.dedent(text))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A package of the user's, changed since it was imported. A cluster's workers lack it."""
    write_shop(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    vars(importlib.import_module("shop.readers")).update(LIMITS=[3, 4, 5], NAME="set")
    package = sys.modules["shop"]
    vars(package.settings).update(FACTOR=-2.0, WORD="new", LIMITS=[7])
    yield package
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


@pytest.mark.filterwarnings("error:.*from their own files")
@pytest.mark.parametrize("timeout", [None, 80])
def test_a_fit_sees_the_callers_state_by_every_route(on_workers, shop, timeout):
    with dcv.options(timeout=timeout):
        got = seen(shop.readers.everything)
    values = [(-2.0, "new"), ("new", [7]), (True, "quick"), 3, (True, 6, True), 3]
    values += ["set", "newnew"]
    assert got == [(values, shop.settings.Fitted, shop.settings.Mode.FAST)] * 2


def test_the_data_and_the_models_share_their_classes(client, shop):
    mode = shop.settings.Mode.FAST

    def is_same(model, X, y):
        return float(X[0, 0] is mode)

    # A nested search has two rounds, each with its own copies.
    search = GridSearchCV(Reads(int), {"read": [int, float]}, cv=2, scoring=is_same)
    done = cross_validate(search, np.full((4, 1), mode), y, cv=2, scoring=is_same)
    assert done["test_score"].tolist() == [1, 1]


def test_what_the_work_does_not_use_is_not_sent(shop):
    shop.settings.HUGE = np.ones(10**6)
    packed = Packer(Job(X, y), shares_files=False, must_go=True).pack([shop.readers.everything])
    assert packed.n_bytes < 10**5 and b"hidden" not in b"".join(map(bytes, packed.frames))


def test_a_module_that_cannot_be_sent_is_named_and_imported(shop):
    read = importlib.import_module("shop.locked").read
    with dcv.options(n_jobs=2), pytest.warns(UserWarning, match="shop.locked.LOCK cannot be"):
        assert seen(read) == ["new"] * 2


def test_a_worker_keeps_its_own_old_modules_for_its_other_work(client, shop, tmp_path):
    write_shop(tmp_path / "old")
    (tmp_path / "old" / "shop" / "late.py").write_text("VALUE = 'stale'")

    def state():
        names = [name for name in sys.modules if name.startswith(("shop", "__main__"))]
        return {name: id(sys.modules[name]) for name in names}, len(sys.meta_path)

    def read():
        from shop import late, settings

        (tmp_path / f"begun-{os.getpid()}").touch()
        wait_until((tmp_path / "go").exists)
        return settings.WORD, late.VALUE

    client.run(exec, f"import sys; sys.path.append({str(tmp_path / 'old')!r}); import shop.late")
    try:
        before = client.run(state)
        with ThreadPoolExecutor(1) as pool:
            study = pool.submit(seen, read)
            wait_until(lambda: study.done() or len(list(tmp_path.glob("begun-*"))) == 2)
            meanwhile = client.run(eval, "__import__('shop.late').late.VALUE")
            (tmp_path / "go").touch()
        assert study.result() == [("new", "newnew")] * 2
        assert set(meanwhile.values()) == {"stale"} and client.run(state) == before
    finally:
        client.run(
            exec, "import sys; sys.path.pop(); del sys.modules['shop'], sys.modules['shop.late']"
        )


def test_workers_that_are_threads_of_the_caller_use_its_modules(shop):
    def read():
        settings = importlib.import_module("shop.settings")
        return "Dask" in threading.current_thread().name, id(settings)

    with local_cluster(processes=False, protocol="tcp://") as cluster, dcv.options(client=cluster):
        assert seen(read) == [(True, id(shop.settings))] * 2


def test_the_globals_of_a_script(tmp_path):
    source = """
        import threading, numpy as np, pandas as pd, dcv
        from sklearn.dummy import DummyRegressor
        from dcv.model_selection import cross_val_score
        LIMIT, WORDS, LOCK = 2, ["b", "c", "d"], threading.Lock()

        def count(query):
            table = pd.DataFrame({"a": range(4), "w": list("abcd")})
            scorer = lambda *_: float(len(table.query(query)))
            return cross_val_score(DummyRegressor(), table, table.a, cv=2, scoring=scorer, n_jobs=2)

        print(count("a < @LIMIT"), count("w in @WORDS"))
        try:
            count("a < @LOCK")
        except dcv.ClusterError as error:
            print(error)
    """
    scores, error = run_script(tmp_path, source)[0].splitlines()
    assert scores == "[2. 2.] [3. 3.]"
    assert error.startswith("The global __main__.LOCK cannot be pickled")
