import json
import os
import pickle
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.linear_model import LogisticRegression, Ridge

import dcv
from dcv.core.outcomes import Outcomes
from dcv.model_selection import GridSearchCV
from dcv.store.encoding import Encoder, decode
from tests.models import Probe
from tests.parity import classification_data, regression_data

X, y = regression_data()
WORDS = np.array(["no", "yes"], object)[classification_data()[1]]
STUDIES = {
    "search": lambda: dcv.search(Ridge(), {"alpha": [1, 50, -1]}, X, y, scoring=["mae", "r2"]),
    "holdout": lambda: dcv.evaluate(
        {"a": LogisticRegression(), "b": LogisticRegression(C=0.01)},
        X,
        WORDS,
        cv=dcv.splits.Holdout(0.5),
        scoring=["roc_auc", "accuracy"],
        predictions=True,
    ),
    "nested": lambda: dcv.evaluate(
        {"t": GridSearchCV(Ridge(), {"alpha": [1, 9]}), "p": Probe()}, X, y
    ),
    "bootstrap": lambda: dcv.bootstrap(
        {"r": Ridge(), "p": Probe()}, X, y, n_replicates=30, scoring="mse", estimates=["632+"]
    ),
    "fixed": lambda: dcv.bootstrap_predictions(
        y, {"a": y + X[:, 2], "b": X[:, 0]}, n_replicates=50
    ),
}


@pytest.mark.parametrize("how", ["store", "save"])
@pytest.mark.parametrize("study", STUDIES)
def test_a_loaded_study_gives_the_same_tables_without_unpickling(tmp_path, monkeypatch, study, how):
    with dcv.options(store=tmp_path if how == "store" else None):
        live = STUDIES[study]()
    if how == "save":
        live.save(tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    loaded = dcv.load(tmp_path)
    for table in ("scores", "notes", "chosen", *["predictions"] * (study == "holdout")):
        assert_frame_equal(getattr(loaded, table), getattr(live, table))
    assert_frame_equal(loaded.summary(), live.summary())
    assert_frame_equal(loaded.compare(), live.compare())
    if study == "search":
        assert_series_equal(loaded.best_estimate(), live.best_estimate())
        with pytest.raises(ValueError, match="neither data nor models"):
            loaded.best_model  # noqa: B018
    if study == "bootstrap":
        assert_frame_equal(loaded.summary(method="632+"), live.summary(method="632+"))
    for line in (tmp_path / "journal.jsonl").read_text().splitlines():
        assert json.loads(line)


def test_a_final_test_is_recorded_even_after_the_with_block(tmp_path):
    with dcv.options(store=tmp_path):
        live = dcv.search(Ridge(), {"alpha": [1, 50]}, X, y, test_size=0.3)
    with pytest.raises(ValueError, match="first final test"):
        dcv.load(tmp_path).final_test()
    tested = live.final_test()
    assert_frame_equal(dcv.load(tmp_path).final_test(), tested)
    with pytest.raises(ValueError, match="already judged"):
        dcv.load(tmp_path).final_test("alpha=50")


def test_a_folder_holds_several_studies_and_a_rerun_is_not_another(tmp_path):
    with dcv.options(store=tmp_path):
        for name, alpha in (("first", 1), ("second", 2), ("second", 2)):
            dcv.evaluate({name: Ridge(alpha)}, X, y)
    names = [dcv.load(tmp_path, study).candidates["candidate"].item() for study in (None, 0, 1)]
    assert names == ["second", "first", "second"]
    with pytest.raises(ValueError, match="from 0 to 1"):
        dcv.load(tmp_path, 2)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("thesis.tex", "mine", "holds other files"),
        ("journal.jsonl", '{"dear": "diary"}\n', "someone else's"),
        ("journal.jsonl", '{"format": "dcv run", "version": 99}\ntorn', "newer"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused_and_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(dcv.StoreError, match=message), dcv.options(store=tmp_path):
        dcv.evaluate(Ridge(), X, y)
    with pytest.raises(dcv.StoreError):
        dcv.load(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


def test_a_full_disk_is_a_clear_error_and_damages_nothing(tmp_path, monkeypatch):
    def study():
        with dcv.options(store=tmp_path, n_jobs=1):
            return dcv.search(Probe(), {"shift": range(9)}, X, y, refit=False)

    write, room = os.write, [9000]

    def write_to_small_disk(descriptor, data):
        if not room[0]:
            raise OSError(28, "No space left on device")
        room[0] -= (written := write(descriptor, data[: room[0]]))
        return written

    with monkeypatch.context() as patch, pytest.raises(dcv.StoreError, match="No space left"):
        patch.setattr(os, "write", write_to_small_disk)
        study()
    assert (tmp_path / "journal.jsonl").read_bytes().endswith(b"]\n")
    n_kept = len(dcv.load(tmp_path).scores)
    assert 0 < n_kept == 45 + 1 - study().work.n_fits  # one is fitted again, as a check


def test_a_spoilt_line_loses_only_itself(tmp_path):
    with dcv.options(store=tmp_path, n_jobs=1):
        whole = dcv.search(Probe(), {"shift": range(3)}, X, y, refit=False).scores
    journal = tmp_path / "journal.jsonl"
    journal.write_text(
        journal.read_text().replace('"first_column":0,"status"', '"first_column":1,"status"', 1)
    )
    assert_frame_equal(dcv.load(tmp_path).scores, whole.iloc[1:].reset_index(drop=True))


def test_format_version_1_still_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "run")
    search, bootstrap = dcv.load(tmp_path / "run", 0), dcv.load(tmp_path / "run", 1)
    expected = json.loads((Path(__file__).parent / "version_1.json").read_text())
    assert search.best_params == {"alpha": 1}
    assert set(search.scores["status"]) == {"ok", "failed"}
    for name, table in {
        "search": search.summary(),
        "final": search.final_test(),
        "bootstrap": bootstrap.summary(method="632+"),
    }.items():
        assert_allclose(table["estimate"], np.array(expected[name], float))
    assert len(search.predictions) == expected["n_predictions"]


@pytest.mark.parametrize("study", ["nested", "statistic", "failures", "predictions"])
def test_studies_of_version_1_give_the_tables_that_they_gave(study):
    folder = Path(__file__).parent / "version_1_studies"
    loaded = dcv.load(folder / study)
    for name, expected in json.loads((folder / f"{study}.json").read_text()).items():
        method = "corrected_t" if "corrected_t" in expected.get("method", ()) else None
        table = loaded.summary(method=method) if name == "summary" else getattr(loaded, name)
        for column, values in expected.items():
            found = json.loads(table[column].to_json(orient="values", double_precision=15))
            assert found == pytest.approx(values), (name, column)


def test_a_folder_of_version_1_takes_new_studies(tmp_path):
    shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "run")
    before = dcv.load(tmp_path / "run", 0).scores
    with dcv.options(store=tmp_path / "run"):
        live = dcv.evaluate(Probe(), X, y)
    assert_frame_equal(dcv.load(tmp_path / "run").scores, live.scores)
    assert_frame_equal(dcv.load(tmp_path / "run", 0).scores, before)


def test_a_record_is_written_under_its_tag_and_not_its_class_name():
    old, new = namedtuple("Old", "size"), namedtuple("New", "size")
    written = Encoder({"Box": old})([old(3)])
    assert written == [{"$": "Box", "size": 3}]
    assert type(decode(written, {"Box": new})[0]) is new


def test_a_record_that_stands_twice_is_written_once():
    box = namedtuple("Box", "inside")
    shared = box(box("rows"))
    given = [box(1), shared, {"of": (box(shared), shared.inside)}, shared]
    written = json.dumps(Encoder({"Box": box})(given))
    assert written.count("rows") == 1
    assert decode(json.loads(written), {"Box": box}) == given


def test_outcomes_pickled_without_the_mask_of_passing_errors_still_open():
    table = Outcomes(2, 3)
    del table.transient
    assert pickle.loads(pickle.dumps(table)).transient.shape == (2, 3)
