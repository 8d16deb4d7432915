import pickle
from types import MappingProxyType

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import shapemetrics as sm
from shapemetrics.analysis.embedding.scaling import SCALING_METHODS, Stress, log_ratio_loss, raw_loss, relative_loss

U = np.array([1, -1, 0])
EUCLIDEAN = sm.Procrustes(ground="euclidean")
LITERAL = {"log-ratio": lambda e, d: np.log(e / d) ** 2, "smacof": lambda e, d: (e - d) ** 2}
every_method = pytest.mark.parametrize("method", SCALING_METHODS)


def cloud(count, dimensions, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dimensions))


def matrix(points, metric="euclidean"):
    return squareform(pdist(points, metric))


@pytest.mark.parametrize(
    ("loss", "literal"),
    [
        (log_ratio_loss, LITERAL["log-ratio"]),
        (raw_loss, LITERAL["smacof"]),
        (relative_loss, lambda e, d: (e / d - 1) ** 2),
    ],
)
@pytest.mark.parametrize("count", [5, 300])
def test_stress_and_gradient_match_their_definition(loss, literal, count):
    true, points, direction = matrix(cloud(count, 6)), cloud(count, 3, 1), cloud(count, 3, 2)
    counts = np.random.default_rng(0).integers(1, 4, count)

    def definition(X):
        return np.average(
            literal(pdist(X), squareform(true)), weights=np.outer(counts, counts)[np.triu_indices(count, 1)]
        )

    value, gradient = Stress(true, counts)(points, loss)
    assert value == pytest.approx(definition(points), rel=1e-10)
    slope = (definition(points + 1e-6 * direction) - definition(points - 1e-6 * direction)) / 2e-6
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-5)


@every_method
@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_3u_is_placed_midway_between_2u_and_4u(method, dimensions):
    networks = [U, 2 * U, 4 * U]
    embedding = sm.embed(sm.pairwise(networks, EUCLIDEAN), dimensions, method=method)
    placed = embedding.transform(sm.cross([3 * U], networks, EUCLIDEAN))
    np.testing.assert_allclose(placed[0], embedding.coordinates[1:].mean(axis=0), atol=1e-7)


@every_method
@pytest.mark.parametrize("count", [2, 3, 40])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_euclidean_distances_are_reproduced(method, count, unit):
    points = unit * cloud(count, 3)
    embedding = sm.embed(matrix(points), 4, method=method)
    assert embedding.coordinates.shape == (count, 4)
    assert embedding.converged
    assert embedding.distortion.worst == pytest.approx(1)
    np.testing.assert_allclose(pdist(embedding.coordinates), pdist(points), rtol=1e-7)


@every_method
def test_new_euclidean_points_are_placed_exactly(method):
    points, new = cloud(20, 3), 2 * cloud(8, 3, 1)
    embedding = sm.embed(matrix(points), 3, method=method)
    placed = embedding.transform(cdist(new, points))
    np.testing.assert_allclose(cdist(placed, embedding.coordinates), cdist(new, points), rtol=1e-6)


@pytest.mark.parametrize("method", LITERAL)
def test_the_fit_and_the_placement_minimise_their_own_loss(method):
    true = matrix(cloud(41, 8), "cityblock")
    fits = {name: sm.embed(true[1:, 1:], 3, method=name) for name in SCALING_METHODS}
    losses = {
        name: LITERAL[method](pdist(fit.coordinates), squareform(true[1:, 1:])).sum() for name, fit in fits.items()
    }
    assert min(losses, key=losses.get) == method
    points = fits[method].coordinates
    for seed in range(10):
        moved = points + 0.1 * cloud(40, 3, seed)
        assert LITERAL[method](pdist(moved), squareform(true[1:, 1:])).sum() > losses[method]
    candidates = fits[method].transform(true[:1, 1:]) + np.vstack([np.zeros(3), 0.01 * cloud(20, 3)])
    assert LITERAL[method](cdist(candidates, points), true[0, 1:]).sum(axis=1).argmin() == 0


@every_method
def test_distortion_matches_its_definition_and_axes_are_principal(method):
    true = matrix(cloud(30, 8))
    embedding = sm.embed(true, 3, method=method)
    ratios = pdist(embedding.coordinates) / squareform(true)
    ratios, found = np.maximum(ratios, 1 / ratios), embedding.distortion
    np.testing.assert_allclose([found.median, found.p95, found.worst], np.percentile(ratios, [50, 95, 100]))
    moments = embedding.coordinates.T @ embedding.coordinates
    np.testing.assert_allclose(moments, np.diag(np.sort(moments.diagonal())[::-1]), atol=1e-9)


@every_method
def test_duplicates_share_a_point(method):
    networks = list(np.random.default_rng(0).normal(size=(8, 30, 3)))
    D = sm.pairwise([*networks, networks[2], -networks[2][:, ::-1]])
    embedding = sm.embed(D, 3, method=method)
    assert np.array_equal(embedding.coordinates[[8, 9]], embedding.coordinates[[2, 2]])
    assert embedding.distortion.worst < 10
    np.testing.assert_array_equal(embedding.transform(D), embedding.coordinates)


@every_method
def test_identical_networks_all_sit_at_the_origin(method):
    embedding = sm.embed(np.zeros((3, 3)), 2, method=method)
    assert not embedding.coordinates.any()
    assert embedding.distortion.worst == 1
    assert not embedding.transform([[1, 1, 1]]).any()


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 2e-6])
def test_tight_clusters_are_kept_as_well_as_the_distances_between_them(gap):
    points = cloud(6, 8).repeat(5, axis=0) + gap * cloud(30, 8, 1)
    embedding = sm.embed(matrix(points), 4)
    assert embedding.converged
    assert embedding.distortion.worst < 1.3


@every_method
@pytest.mark.parametrize(
    "true",
    [
        [[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]],
        [[0, 1, 5], [1, 0, 1], [5, 1, 0]],
        [[0, 0, 1, 2], [0, 0, 2, 2], [1, 2, 0, 1], [2, 2, 1, 0]],
        [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
        1 - np.eye(60),
    ],
    ids=["star", "no triangle", "zero between distinct points", "chain of zeros", "simplex"],
)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_matrices_that_no_space_holds(method, true, dimensions):
    embedding = sm.embed(true, dimensions, method=method)
    assert embedding.converged
    assert np.isfinite(embedding.coordinates).all()
    assert embedding.distortion.worst >= 1
    assert method == "classical" or embedding.distortion.worst < 30
    true, cross = np.array(true), np.add(true, 0.5)
    placed = embedding.transform(cross)
    assert np.isfinite(placed).all()
    if method == "classical":
        # The variances along the axes are the leading eigenvalues of −½ J D² J, less the negative ones.
        centring = np.eye(len(true)) - 1 / len(true)
        eigenvalues = np.linalg.eigvalsh(-centring @ true**2 @ centring / 2)[::-1][:dimensions]
        np.testing.assert_allclose(np.square(embedding.coordinates).sum(axis=0), eigenvalues.clip(0), atol=1e-9)
    else:
        # No small move along an axis of the embedding improves a placement.
        axes = 1e-3 * np.eye(dimensions)[embedding.coordinates.any(axis=0)]
        for row, point in zip(cross, placed, strict=True):
            losses = LITERAL[method](cdist([point, *(point + axes), *(point - axes)], embedding.coordinates), row)
            assert losses[0].sum() <= losses.sum(axis=1).min() + 1e-9


def test_a_star_gets_the_known_optimum():
    # By symmetry the leaves form a triangle around the centre, and the two kinds of pair share the error equally.
    embedding = sm.embed([[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]], 2)
    assert embedding.distortion.worst == pytest.approx((2 / 3**0.5) ** 0.5, abs=1e-4)


@pytest.mark.parametrize("method", LITERAL)
def test_stopping_early_is_reported(method):
    with pytest.warns(sm.ShapeWarning, match="Raise max_iter"):
        embedding = sm.embed(matrix(cloud(30, 8)), 2, method=method, max_iter=3)
    assert not embedding.converged
    assert "not converged" in repr(embedding)


def test_an_outlier_that_swamps_the_rest_is_reported():
    with pytest.warns(sm.ShapeWarning, match="orders of magnitude"):
        sm.embed(matrix(np.vstack([cloud(5, 2), [1e10, 0]])), 2)


def test_the_curve_is_that_of_embed_and_falls_to_1():
    true = matrix(cloud(30, 4))
    curve = sm.distortion_curve(true, range(1, 6))
    assert curve.worst[1] == sm.embed(true, 2).distortion.worst
    assert (np.diff(curve.p95[:4]) < 0).all()
    np.testing.assert_allclose(curve.worst[3:], 1)
    assert list(curve.to_frame().index) == [1, 2, 3, 4, 5]
    assert curve.to_frame().loc[2].to_dict() == vars(sm.embed(true, 2).distortion) | {"converged": True}
    assert "1.000 in 5 dimensions" in repr(curve)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda D: sm.embed(D, 0), "n_components"),
        (lambda D: sm.embed(D, 2, method="mds"), "'log-ratio', 'smacof', 'classical'"),
        (lambda D: sm.distortion_curve(D, 5), r"\[2, 5, 10\]"),
        (lambda D: sm.distortion_curve(D, [2.5]), "whole number"),
    ],
)
def test_bad_options(call, message):
    with pytest.raises(sm.InputError, match=message):
        call(1 - np.eye(3))


class TestReferences:
    networks = MappingProxyType(dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 30, 3)), strict=True)))
    new = np.random.default_rng(1).normal(size=(2, 30, 3))

    def test_columns_are_matched_by_label_also_after_saving(self, tmp_path):
        D = sm.pairwise(self.networks)
        D.save(tmp_path / "distances.npz")
        embedding = pickle.loads(pickle.dumps(sm.embed(sm.load_distances(tmp_path), 2)))
        expected = sm.embed(D, 2).transform(sm.cross(self.new, self.networks, D.metric))
        backwards = sm.cross(self.new, dict(reversed(self.networks.items())), D.metric)
        for form in (backwards, backwards.to_frame(), backwards.values[:, ::-1]):
            np.testing.assert_allclose(embedding.transform(form), expected, atol=1e-6)
        assert list(embedding.to_frame().index) == list("abcde")

    def test_a_plain_array_is_matched_by_position_whatever_the_labels(self):
        D = sm.pairwise(list(self.networks.values())).select([3, 1, 0, 2, 4])
        embedding = sm.embed(D, 2)
        np.testing.assert_array_equal(embedding.transform(D.values), embedding.coordinates)

    def test_other_metrics_and_references_are_refused(self):
        networks, same = self.networks, sm.Procrustes()
        embedding = sm.embed(sm.pairwise(networks), 2)
        for references, metric, message in [
            (networks, sm.Linear(0.5), r"under Linear\(alpha=0.5\)"),
            (list(networks.values())[:4], same, "4 references"),
            (dict(zip("abcdz", networks.values(), strict=True)), same, "'z' are not among"),
            (networks | {"c": self.new[0]}, same, "'c' hold other data"),
            (list(networks.values())[::-1], same, "hold other data"),
        ]:
            with pytest.raises(sm.InputError, match=message):
                embedding.transform(sm.cross(self.new, references, metric))

    def test_mixing_held_out_and_in_sample_distances_warns(self):
        embedding = sm.embed(sm.cross_validate(self.networks), 2)
        with pytest.warns(sm.ShapeWarning, match="mixed"):
            embedding.transform(sm.cross(self.new, self.networks, sm.Procrustes()))


@pytest.mark.parametrize("seed", range(3))
def test_no_point_of_a_grid_beats_the_placement(seed):
    D = matrix(cloud(45, 12, seed))
    embedding, cross = sm.embed(D[:25, :25], 2), D[25:, :25]
    grid = np.stack(np.meshgrid(*[np.linspace(-D.max(), D.max(), 150)] * 2), axis=-1).reshape(-1, 2)
    for row, placed in zip(cross, embedding.transform(cross), strict=True):
        losses = LITERAL["log-ratio"](cdist([placed, *grid], embedding.coordinates), row).sum(axis=1)
        assert losses[0] <= 1.01 * losses.min()


def test_exact_distances_are_not_silently_placed_among_others():
    networks = np.random.default_rng(0).normal(size=(7, 20, 4))
    cross = sm.cross(networks[6:], networks[:6], sm.Procrustes())
    with pytest.warns(sm.ShapeWarning, match="biases the placement"):
        sm.embed(sm.approximate_pairwise(networks[:6]), 2).transform(cross)
    with pytest.raises(sm.InputError, match="subsamples of 2 neurons"):
        sm.embed(sm.subsampled_pairwise(networks[:6], sm.Procrustes(), n_neurons=2), 2).transform(cross)


def test_more_dimensions_than_memory_holds_are_refused():
    with pytest.raises(sm.InputError, match="smaller n_components"):
        sm.embed(matrix(cloud(5, 2)), 10**14)
