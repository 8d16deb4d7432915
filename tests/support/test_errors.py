import pickle

import pytest

import shapemetrics as sm


def test_a_bad_option_survives_the_way_back_from_a_worker():
    with pytest.raises(sm.InputError) as caught:
        sm.Linear(alpha=5)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.option, error.args) == ("alpha", ("alpha must be a number from 0 to 1, but it is 5.",))
