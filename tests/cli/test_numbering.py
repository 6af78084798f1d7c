import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from dcv.cli.preparation import MOST_LEVELS, Features, preparation


@pytest.mark.parametrize("kind", ["str", object])
@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
        OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MOST_LEVELS, sparse_output=False
        ),
    ],
)
def test_categories_come_out_as_from_the_encoder_alone(encoder, kind):
    rng = np.random.default_rng(0)
    many, few = [f"é{n}" for n in rng.integers(300, size=600)], rng.choice(list("bBa"), 600)
    X = pd.DataFrame({"many": many, "few": few, "late": few}).astype(kind)
    X.loc[::7, ["many", "few"]] = X.loc[599, "late"] = np.nan
    features = Features(categories={"many": 300, "few": 4, "late": 4})
    ((_, prepare),) = preparation(features, False, isinstance(encoder, OneHotEncoder))
    expected = encoder.fit(X[:400]).transform(X)
    np.testing.assert_array_equal(prepare.fit(X[:400]).transform(X), expected)
