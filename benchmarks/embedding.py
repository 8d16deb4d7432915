"""The default embedding beside scikit-learn's SMACOF, and accuracy predicted from the distances that it is given."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof

import shapemetrics as sm
from benchmarks.timing import best_time, main, print_table, verdict
from shapemetrics.analysis.embedding.coordinates import distortion
from shapemetrics.sources.digits import train_classifiers

DIMENSIONS = 20


def classifiers(count, width, images):
    """The distances among the hidden layers of digit classifiers with different learning rates, and their accuracy."""
    trained = train_classifiers(np.geomspace(0.003, 0.3, count), widths=(width,))
    return sm.pairwise(trained.layers[0][:, :images], progress=False), trained.accuracy


def compare(title, D, repeats, timed):
    def peer():
        return smacof(D.values, n_components=DIMENSIONS, n_init=1, random_state=0)[0]

    their_time, coordinates = best_time(peer, repeats)
    theirs = distortion(pdist(coordinates), squareform(D.values))
    our_time, embedding = best_time(lambda: sm.embed(D, DIMENSIONS), repeats)
    ours = embedding.distortion
    rows = [
        [name, f"{fit.median:.3f}", f"{fit.p95:.3f}", f"{fit.worst:.3f}", f"{seconds:.2f} s"]
        for name, fit, seconds in (
            ("sm.embed", ours, our_time),
            ("scikit-learn's SMACOF, one start", theirs, their_time),
        )
    ]
    lower = ["lower" if a < b else "NOT lower" for a, b in ((ours.p95, theirs.p95), (ours.worst, theirs.worst))]
    rows.append(["sm.embed against SMACOF", "", *lower, verdict(their_time / our_time, 1) if timed else ""])
    header = ["Method", "Median", "95th percentile", "Worst", "Time"]
    print_table(f"Distortion in {DIMENSIONS} dimensions: {title}", header, rows)


def run(full: bool) -> None:
    D, accuracy = classifiers(300, 64, 1000)
    compare("300 digit classifiers", D, repeats=3, timed=False)
    shuffled = np.random.default_rng(0).permutation(accuracy)
    rows = [
        [name, f"{sm.predict(D, y).score:.3f}"] for name, y in (("Test accuracy", accuracy), ("Shuffled", shuffled))
    ]
    print_table("sm.predict from the hidden layers of 300 digit classifiers", ["Target", "Cross-validated R²"], rows)
    # Narrow networks, so that the pairs take less time than the embeddings do.
    count = 2000 if full else 600
    compare(f"{count:,} small digit classifiers", classifiers(count, 10, 200)[0], repeats=1, timed=True)


if __name__ == "__main__":
    main(run)
