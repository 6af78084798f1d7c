from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import dcv
from dcv.studies.caller import first_request
from tests.studies.cases import X, y


def test_a_rehearsal_gives_the_rows_with_the_trials():
    job, request = first_request(lambda: dcv.search(Ridge(), {"alpha": [1, 2]}, X, y, cv=3))
    assert request.shape == (2, 3)
    assert_array_equal(job.X, X)
    assert_array_equal(job.y, y)
