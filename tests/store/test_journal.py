"""The journal's lock, and how little of it a call reads."""

import json
import os
import shutil
import signal
from contextlib import closing

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

import dcv
from dcv import model_selection as ms
from dcv.store import journal as journals
from dcv.store.journal import FILE_NAME, Journal
from tests.models import Probe
from tests.parity import regression_data
from tests.processes import run_script, start_script

X, y = regression_data()


def add(folder, *bodies):
    with closing(Journal(folder, writes=True)) as journal:
        for body in bodies:
            journal.append("note", "a", body)


def notes(folder):
    with closing(Journal(folder, writes=False)) as journal:
        return list(journal.read("note", "a"))


def test_a_second_writer_in_this_process_is_refused_whoever_reads_meanwhile(tmp_path):
    with closing(Journal(tmp_path, writes=True)) as first:
        for number in range(2):
            first.append("note", "a", number)
            assert notes(tmp_path) == [*range(number + 1)]
            with pytest.raises(dcv.StoreError, match="Another study"):
                add(tmp_path, "refused")
    add(tmp_path, 2)
    assert notes(tmp_path) == [0, 1, 2]


def test_a_forked_child_neither_keeps_the_lock_nor_frees_it(tmp_path):
    source = """
        import ctypes, os, sys, dcv
        from dcv.store.journal import Journal
        from tests.models import Probe
        from tests.parity import regression_data

        def fork_and_linger(fork):
            if not fork():
                os.read(0, 1)
                os._exit(0)

        class Forking(Probe):
            def fit(self, X, y):
                fork_and_linger(ctypes.PyDLL(None).fork)  # as compiled code does
                return super().fit(X, y)

        with dcv.options(store="run", n_jobs=1):
            for shift in (0, 1):
                dcv.evaluate(Forking(shift), *regression_data(), cv=2)
        journal = Journal("run", writes=True)
        if not (child := os.fork()):
            journal.close()
            if not os.fork():
                os.read(0, 1)
            os._exit(0)
        os.waitpid(child, 0)
        print("holding")
        os.read(0, 1)
    """
    with start_script(tmp_path, source, stdin=-1) as parent:  # the children end with its input
        assert parent.stdout.readline() == "holding\n"
        with pytest.raises(dcv.StoreError, match="Another study"):
            add(tmp_path / "run", 1)
        os.kill(parent.pid, signal.SIGKILL)
        parent.wait()
        add(tmp_path / "run", 2)
    assert notes(tmp_path / "run") == [2]


@pytest.fixture
def lines_read(monkeypatch):
    """A list that gains each line that is indexed or parsed."""
    lines, heading = [], journals._heading
    monkeypatch.setattr(journals, "_heading", lambda line: lines.append(line) or heading(line))
    return lines


@pytest.mark.parametrize(
    "call",
    [
        lambda number: dcv.evaluate(Ridge(number + 1), X, y),
        lambda number: dcv.evaluate(Probe(), X, y),
        lambda number: dcv.evaluate(Probe(), X, y + number),
        lambda number: np.random.seed(number) or ms.cross_val_score(ExtraTreeRegressor(), X, y),
    ],
    ids=["other models", "the same", "other data", "other seeds"],
)
def test_a_call_reads_no_more_for_the_calls_before_it(stored, lines_read, call):
    counts = []
    for number in range(16):
        lines_read.clear()
        stored.fits(lambda: call(number))  # noqa: B023
        # How many lines a call's own trials take depends on timing.
        n_own = sum(b'["trials"' in line for line in lines_read)
        counts.append((len(lines_read) - n_own, n_own))
    assert counts[-1][0] <= counts[2][0] and counts[-1][1] <= 5


def test_a_new_process_parses_only_the_lines_that_it_needs(stored, monkeypatch):
    for alpha in range(1, 7):
        stored.fits(lambda: dcv.evaluate(Ridge(alpha), X, y))  # noqa: B023
    journals._indexes.clear()
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda line: parsed.append(loads(line)) or parsed[-1])
    stored.fits(lambda: dcv.evaluate(Ridge(3), X, y))
    assert stored.answer.work.n_fits == 0
    assert len({subject for _, (_, subject, _) in parsed}) == 1


def test_what_another_process_appended_is_seen(stored):
    stored.fits(lambda: dcv.evaluate(Ridge(1), X, y))
    source = """
        import dcv
        from sklearn.linear_model import Ridge
        from tests.parity import regression_data
        with dcv.options(store="run"):
            dcv.search(Ridge(), dict(alpha=[2, 3]), *regression_data(), refit=False)
    """
    run_script(stored.folder.parent, source)
    assert dcv.load(stored.folder).work.n_finished == 10


@pytest.mark.parametrize("others", [[], [7], [7, 8], [7, 2], [7, 2, 9], [1, 2, 9]])
@pytest.mark.parametrize("how", ["deleted", "overwritten"])
def test_a_folder_that_was_replaced_is_read_afresh(tmp_path, others, how):
    add(tmp_path / "run", 1, 2)
    add(tmp_path / "other", *others)
    if how == "deleted":
        shutil.rmtree(tmp_path / "run")
        (tmp_path / "other").rename(tmp_path / "run")
    else:
        shutil.copyfile(tmp_path / "other" / FILE_NAME, tmp_path / "run" / FILE_NAME)
    add(tmp_path / "run", 3)
    assert notes(tmp_path / "run") == [*others, 3]


def test_a_deleted_folder_is_forgotten(stored):
    for _ in range(2):
        assert stored.fits(lambda: dcv.evaluate(stored.model, X, y)) == 5
        assert len(dcv.load(stored.folder).scores) == 5
        shutil.rmtree(stored.folder)


def test_an_early_line_that_is_spoilt_later_is_passed_over(tmp_path):
    add(tmp_path, "early", long := "x" * 10**5)
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b"early", b"eagle"))
    assert notes(tmp_path) == [long]
