import functools
import importlib
import io
import pickle
import sys
import threading
from collections import OrderedDict, defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.stats import uniform
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from dcv.store.code import version_of
from dcv.store.digest import Digester, Unidentifiable, digest
from tests.models import Probe
from tests.processes import run_script

TEXTS = [["ab", "c"], ["a", "bc"], ["abc", ""], ["abc", None], [None], []]


def adder(amount):
    return lambda value: value + amount


def labelled(table, unit):
    table = table.copy()
    table.attrs["unit"] = unit
    return table


def different_things():
    table = pd.DataFrame({"a": [1, 2], "b": ["x", None]})
    days = pd.to_datetime(["2020-01-01", "2020-01-02"])
    return [
        *(DecisionTreeRegressor(max_features=value) for value in (1, 1.0, True, "1", np.int64(1))),
        StandardScaler(),
        StandardScaler().set_output(transform="pandas"),
        *(FrozenEstimator(Ridge().fit([[0], [1]], [0, top])) for top in (1, 2)),
        *(make_scorer(fbeta_score, beta=beta) for beta in (1, 2)),
        *(np.random.RandomState(seed) for seed in (0, 1)),
        *(adder(1), adder(2), (adder(1), adder(2)), (adder(2), adder(1))),
        *(functools.partial(round, ndigits=digits) for digits in (1, 2)),
        *(np.log, np.log1p, np.mean),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), np.zeros((2, 2), order="F")),
        *(np.array([last] * 99, object) for last in ("1", 1, 1.0)),
        *(sp.csr_array(np.eye(2)), sp.csc_array(np.eye(2)), sp.csr_array(2 * np.eye(2))),
        table,
        table.rename(columns={"a": "c"}),
        table.set_axis([5, 6]),
        table.fillna("None"),
        table.astype({"b": "category"}),
        table.astype({"a": "Int64"}),
        *(pd.Series(pd.array([big, None], "Int64")) for big in (2**60, 2**60 + 1)),
        *(pd.Series(days), pd.Series(days.tz_localize("UTC")), pd.Series(days[::-1])),
        *(pl.DataFrame({"a": [1, last]}) for last in (2, 3)),
        *(io.StringIO("a"), io.StringIO("b"), io.BytesIO(b"a"), b"a", np.frombuffer(b"a", "u1")),
        *(labelled(table, unit) for unit in ("m", "km")),
        *(pd.DataFrame(np.eye(2, k=k)) for k in (1, -1)),
        *(pd.Series(texts, dtype="string[pyarrow]") for texts in TEXTS),
        *(pd.Series([0, gap], dtype=kind) for gap in (0, None) for kind in ("Int8", "boolean")),
        *(pd.MultiIndex.from_arrays([[1, 2], last]) for last in ([3, 4], [4, 3])),
        *(days, pd.date_range("2020-01-01", periods=2)),
        *([row] * 99 for row in ([1, 2], (1, 2), [1, 2.0], [[1], 2], [[1], 3])),
        *(defaultdict(int), defaultdict(list), OrderedDict(), {}),
        *({"a", "b"}, ["a", "b"], ("a", "b"), ["ab"], {"a": "b"}),
    ]


def test_equal_things_agree_and_no_others_do():
    digests = list(map(digest, different_things()))
    assert digests == list(map(digest, different_things()))
    assert len(set(digests)) == len(digests)


def test_the_pieces_that_a_table_is_held_in_do_not_count():
    texts = pd.array(["x", "ab", None, "c"], "string[pyarrow]")
    parts = pd.concat([pd.Series(texts[1:2]), pd.Series(texts[2:])]).array
    assert digest(texts[1:]) == digest(parts) == digest(pd.array(["ab", None, "c"], texts.dtype))
    whole = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    assert digest(whole[["a"]].assign(b=whole["b"])) == digest(whole)


def test_equal_objects_count_as_identical_ones():
    frame, text = pd.DataFrame({"a": [1, 2]}, index=[7, 8]), "a b"
    assert digest(frame, frame["a"], text, text) == digest(
        frame, pickle.loads(pickle.dumps(frame["a"])), text, " ".join("ab")
    )


def test_a_variable_keeps_its_hash_only_through_changes_made_during_a_call():
    state = {"count": 0}

    def counts():
        state["count"] += 1

    def reads():
        return state["count"]

    before = digest(counts), digest(reads)
    for _ in range(2):
        call = Digester()
        call.identify(counts)
        counts()
        call.excuse_changes()
        assert (digest(counts), digest(reads)) == before
    counts()
    assert digest(counts) != before[0]


def test_own_code_is_found_at_any_depth():
    def has_code(thing):
        return bool(Digester().identify(thing).code)

    cached = functools.cache(adder(1))
    own = [Probe, Probe(), adder(1), cached, np.vectorize(adder(1)), {Probe}, Probe().predict]
    assert all(has_code(FunctionTransformer(kw_args={"f": [each]})) for each in own)
    assert not any(map(has_code, [Ridge(), make_scorer(fbeta_score), np.log, uniform(0, 1)]))


def test_settings_count_as_globals_and_in_modules(tmp_path):
    (tmp_path / "config.py").write_text("RATE = 1")
    source = """
        import config
        from dcv.store.digest import digest
        def closure():
            import config as own
            return lambda: own.RATE
        class Reader:
            def read(self):
                return [RATE for _ in "a"]
        SETTINGS = {}
        readers = [closure(), lambda: config.RATE, lambda: SETTINGS["rate"], Reader]
        for RATE in ("2", "3", "2"):
            config.RATE = SETTINGS["rate"] = RATE
            print(*map(digest, readers))
    """
    first, second, third = map(str.split, run_script(tmp_path, source)[0].splitlines())
    assert first == third
    assert len({*first, *second}) == 8


@pytest.mark.parametrize("file", ["helpers.py", "_fast.abi3.so"])
def test_a_package_installed_again_under_the_same_version_is_another(tmp_path, monkeypatch, file):
    package = tmp_path / "site-packages" / "installed_again"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '1'\nclass Model: ...")
    monkeypatch.syspath_prepend(package.parent)
    model, digests = importlib.import_module(package.name).Model(), set()
    for content in ("RATE = 1", "RATE = 2"):
        (package / file).write_text(content)
        version_of.cache_clear()  # as in a new process
        digests.add(digest(model))
    del sys.modules[package.name]
    assert len(digests) == 2


def test_a_lock_is_ignored_but_a_generator_cannot_be_identified():
    assert digest(threading.Lock()) == digest(threading.Lock())
    with pytest.raises(Unidentifiable):
        digest(number for number in range(3))


def test_an_edit_counts_through_several_modules(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "middle.py").write_text(
        "from mine.far import helper\ndef direct(): return helper()\n"
    )
    source = """
        import mine.middle
        from dcv.store.digest import digest
        print(digest(lambda: mine.middle.direct()))
    """

    def digest_with(value):
        (tmp_path / "mine" / "far.py").write_text(f"def helper(): return {value}")
        return run_script(tmp_path, source)[0]

    assert digest_with(1) != digest_with(100)


def test_a_distribution_is_the_same_whatever_the_global_generator_has_drawn():
    before = digest(uniform(0, 2))
    np.random.random()
    assert digest(uniform(0, 2)) == before != digest(uniform(0, 3))
