import logging

import numpy as np
import pytest

import shapemetrics as sm

distributed = pytest.importorskip("distributed")


@pytest.mark.xdist_group("cluster")
def test_intervals_and_subsampling_agree_with_threads():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(150, 6))
    networks = [signal[:, :n] + rng.normal(size=(150, n)) / 2 for n in (4, 5, 6)]
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for metric in (sm.Procrustes(), sm.CKA()):
            here, there = (sm.pairwise_intervals(networks, metric, client=where) for where in (None, client))
            np.testing.assert_allclose([there.values, there.low, there.high], [here.values, here.low, here.high])
        here, there = (sm.subsampled_pairwise(networks, n_repeats=3, client=where) for where in (None, client))
        np.testing.assert_allclose(there, here)
        trials = [X[:30, None] + rng.normal(size=(30, 4, X.shape[1])) / 2 for X in networks]
        here, there = (sm.corrected_pairwise(trials, client=where) for where in (None, client))
        np.testing.assert_allclose([there.values, there.low, there.high], [here.values, here.low, here.high])
