import functools
import io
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
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from dcv.store.digest import Snapshot, Unidentifiable, digest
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


def test_only_new_entries_pass_for_a_cache():
    def changed(change):
        state = {"count": 0}
        snapshot = Snapshot(lambda: state)
        state.update(change)
        return snapshot.catch_up()

    assert changed({"new": 1})
    assert not any(map(changed, [{}, {"count": 1}, {"count": 1, "new": 1}]))


def test_settings_count_however_they_are_reached(tmp_path):
    (tmp_path / "config.py").write_text("RATE = 1")
    source = """
        import os, sys
        import config
        from dcv.store.digest import digest
        def closure():
            import config as own
            return lambda: own.RATE
        readers = [
            closure(),
            lambda settings=config: settings.RATE,
            lambda name: getattr(config, name),
            lambda: globals()["RATE"],
            lambda: eval("2 * RATE"),
            lambda: os.environ["DCV_TEST_RATE"],
            lambda: sys.argv[-1],
        ]
        for RATE in ("2", "3", "2"):
            config.RATE = os.environ["DCV_TEST_RATE"] = sys.argv[-1] = RATE
            print(*map(digest, readers))
    """
    first, second, third = map(str.split, run_script(tmp_path, source)[0].splitlines())
    assert first == third
    assert len({*first, *second}) == 14


def test_a_package_installed_again_under_the_same_version_is_another(tmp_path):
    package = tmp_path / "site-packages" / "mine"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '1'\nclass Model: ...")
    source = """
        import sys
        sys.path.append("site-packages")
        from dcv.store.digest import digest
        import mine
        print(digest(mine.Model()))
    """
    before = run_script(tmp_path, source)
    (package / "helpers.py").write_text("RATE = 2")
    assert run_script(tmp_path, source) != before


def test_a_lock_is_ignored_but_a_generator_cannot_be_identified():
    assert digest(threading.Lock()) == digest(threading.Lock())
    with pytest.raises(Unidentifiable):
        digest(number for number in range(3))


def test_helpers_count_however_they_are_reached(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "middle.py").write_text(
        "from mine.far import helper\n"
        "def direct(): return helper()\n"
        "def relative():\n    from .farther import helper\n    return helper()\n"
    )
    source = """
        import mine.middle
        from dcv.store.digest import digest
        def dotted(): return mine.middle.direct()
        def lazy():
            from mine import farthest
            return farthest.helper()
        print(*map(digest, (lazy, mine.middle.relative, dotted)))
    """

    def digests(value):
        for name in ("far", "farther", "farthest"):
            (tmp_path / "mine" / f"{name}.py").write_text(f"def helper(): return {value}")
        return set(run_script(tmp_path, source)[0].split())

    assert len(digests(1) | digests(100)) == 6


def test_a_distribution_is_the_same_whatever_the_global_generator_has_drawn():
    before = digest(uniform(0, 2))
    np.random.random()
    assert digest(uniform(0, 2)) == before != digest(uniform(0, 3))
