"""Panels count as rows in time, and a subject's id among the features is a finding."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold

import dcv
from dcv.data.subjects import repeated_id
from dcv.data.time import panel_dates
from tests.findings.cases import found


def panel(n_entities, n_days, entity="shop"):
    days, draws = pd.date_range("2020", periods=n_days), np.random.default_rng(0)
    table = pd.MultiIndex.from_product([range(n_entities), days], names=[entity, "day"])
    return table.to_frame(index=False).assign(x=draws.normal(size=len(table)))


@pytest.mark.parametrize("shape", [(2, 10), (3, 50), (40, 2), (200, 3)])
def test_panels_are_found_and_shuffled_ones_are_not(shape):
    table = panel(*shape)
    for same in (table, table[::-1], table.set_index(["shop", "day"]), table.astype({"shop": str})):
        assert panel_dates(same).name == "day"
    assert all(panel_dates(table.sample(frac=1, random_state=seed)) is None for seed in range(30))


def test_long_runs_need_no_column_for_the_entity():
    assert panel_dates(panel(3, 50).drop(columns="shop")) is not None


def test_polars_panels():
    polars = pytest.importorskip("polars")
    assert panel_dates(polars.from_pandas(panel(40, 2))).name == "day"


def test_a_date_that_is_fixed_for_each_entity_makes_no_panel():
    born = np.random.default_rng(0).integers(9999, size=50).astype("M8[D]")
    assert panel_dates(panel(50, 4).assign(day=born.repeat(4))) is None


def test_a_panel_is_split_in_time_unless_the_user_says_otherwise():
    table = panel(6, 30)

    def trains_on_the_future(**design):
        results = dcv.evaluate(DummyRegressor(), table, "x", predictions=True, **design)
        return table["day"][results.predictions["row"]].min() == table["day"].min()

    assert not trains_on_the_future() and not trains_on_the_future(cv=dcv.splits.Rolling(2))
    for design in ({"groups": "shop"}, {"cv": KFold(3, shuffle=True)}, {"time": False}):
        assert trains_on_the_future(**design)


@pytest.mark.parametrize(
    "name, is_id",
    [(name, True) for name in ("patient_id", "subject#", "PatientID", "Subject", "id", "storeId")]
    + [(name, False) for name in ("admission_type_id", "paid", "age", "patient_age", "day_id")],
)
def test_names_of_ids(name, is_id):
    assert (repeated_id(pd.DataFrame({name: np.arange(60) % 12})) is not None) == is_id


def test_an_id_must_repeat_and_people_come_first():
    rows = np.arange(120)
    assert repeated_id(pd.DataFrame({"patient_id": rows, "site_id": rows % 2})) is None
    table = pd.DataFrame({"visit_id": rows // 2, "device_id": rows // 3, "patient": rows // 6})
    assert repeated_id(table)[0] == "patient"
    assert repeated_id(table.drop(columns="patient"))[0] == "device_id"


def finding(X, y, **design):
    return found(dcv.evaluate(DummyRegressor(), X, y, **design)).get("repeated_subjects")


def test_a_subjects_id_is_a_finding_that_names_groups():
    draws, subjects = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    X = pd.DataFrame({"patient_id": subjects, "dose": draws.normal(size=240)})
    noise, alike = draws.normal(size=240), draws.normal(size=30)[subjects]
    assert "'patient_id'" in finding(X, noise) and "groups" in finding(X, noise)
    assert finding(X, alike, groups=subjects) is None
    assert finding(X, alike, cv=KFold(5)) is None  # these folds happen to cut no subject
    assert "column 0" in finding(X.to_numpy(), alike + 0.1 * noise)
    # A number with a smooth effect, and a category, are fair features.
    assert finding(X.to_numpy(), np.sin(subjects / 5) + 0.1 * noise) is None
    assert finding(X.astype(str).add_prefix("kind of "), alike + 2 * noise) is None


def test_a_country_by_year_is_a_finding():
    countries = [f"c{number}" for number in range(20)]
    X = pd.MultiIndex.from_product([countries, range(2000, 2012)], names=["country", "year"])
    X, y = X.to_frame(index=False), np.random.default_rng(0).normal(size=240)
    assert "'country'" in finding(X, y) and "'country'" in finding(X.sample(frac=1), y)
    assert finding(X.assign(year=X["year"].sample(frac=1, random_state=0).to_numpy()), y) is None


@pytest.mark.parametrize("shape", [(3, 50), (240, 3)], ids=["one in each partition", "short"])
def test_a_partitioned_panel_is_split_as_in_memory(shape):
    import dask.dataframe as dd

    for table in (panel(*shape), panel(*shape).sample(frac=1, random_state=0, ignore_index=True)):
        here, there = (
            dcv.evaluate(DummyRegressor(), rows, "x", cv=2, predictions=True).predictions["row"]
            for rows in (table, dd.from_pandas(table, npartitions=3))
        )
        assert set(there) == set(here)
