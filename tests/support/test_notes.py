import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from shapemetrics.support.notes import ignoring_warnings, note


def test_overlapping_threads_silence_only_themselves_and_leave_the_filters_alone():
    before, entered, may_leave = list(warnings.filters), Event(), Event()

    def other():
        with ignoring_warnings():
            entered.set()
            warnings.warn("theirs", stacklevel=1)
            assert may_leave.wait(60)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(other)
        assert entered.wait(60)
        with pytest.raises(UserWarning, match="heard"):
            warnings.warn("heard", stacklevel=1)
        # This thread enters second and leaves second, which is what breaks catch_warnings.
        with ignoring_warnings():
            may_leave.set()
            running.result()
    assert warnings.filters == before


def test_our_own_notes_get_through():
    with pytest.warns(sm.ShapeWarning, match="ours"), ignoring_warnings():
        note("ours")


@pytest.mark.parametrize("ending", [".xlsx", ".pt"])
def test_reading_on_threads_leaves_the_filters_alone(tmp_path, ending):
    import torch

    for k, X in enumerate(np.random.default_rng(0).normal(size=(24, 6, 3))):
        path = tmp_path / f"{k}{ending}"
        frame = pd.DataFrame(X).add_prefix("n")
        torch.save(torch.from_numpy(X), path) if ending == ".pt" else frame.to_excel(path, index=False)
    files = sorted(tmp_path.iterdir())
    sm.pairwise(sm.read(files[:2]))
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda file: next(iter(sm.read(file).values())).shape, files)) == {(6, 3)}
    assert warnings.filters == before
