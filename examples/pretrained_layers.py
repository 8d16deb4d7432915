"""Compare the layers of two pretrained models on the same stimuli: does depth in one match depth in the other?

Needs the `torch` extra. A model given by name is downloaded from the Hugging Face hub on first use.
"""

import argparse
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import shapemetrics as sm

MODELS = ["distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"]
PHRASES = [
    "The doctor|A tired farmer|My sister|The old captain|A child|Our neighbour|The judge|A famous painter|Nobody|She",
    "found|sold|repaired|forgot|photographed|refused to buy|stole|carefully washed|dreamed about|will need",
    "a bicycle|the letter|three apples|a broken violin|the map|some money|a wooden boat|the telescope|a dog|her coat",
    "in Paris|after the storm|at the market|before dawn|near the river|during the war|on Monday|in silence|again",
]


def sentences(count):
    """Different sentences, each of a subject, a verb, an object and a setting."""
    every = [" ".join(parts) + "." for parts in product(*(phrases.split("|") for phrases in PHRASES))]
    return np.random.default_rng(0).choice(every, count, replace=False).tolist()


def extract_layers(models, stimuli):
    """Each block's mean response to each stimulus, and a table of where each block lies."""
    names = [Path(model).resolve().name for model in models]
    if names[0] == names[1]:
        names = [f"{names[0]} (first)", f"{names[1]} (second)"]
    layers, facts = {}, {}
    # Many language models put huge activations on a text's first token. A mean that includes it encodes little but
    # the text's length.
    skipped = 0 if isinstance(stimuli, Path) and stimuli.is_dir() else 1
    for name, model in zip(names, models, strict=True):
        # Models split a text into different tokens, so rows of single tokens would not correspond.
        blocks = sm.extract(model, stimuli, pool="mean", skip_tokens=skipped)
        for number, (module, responses) in enumerate(blocks.items(), start=1):
            layers[f"{name} {number}"] = responses
            facts[f"{name} {number}"] = {"model": name, "block": number, "module": module}
    return layers, pd.DataFrame.from_dict(facts, orient="index")


def leading_share(responses):
    """The share of the variance in the first principal component. Near 1, that one decides a Procrustes distance."""
    variances = np.linalg.svd(responses - responses.mean(axis=0), compute_uv=False) ** 2
    return variances[0] / variances.sum()


def nearest_blocks(D):
    """For each block, the number of the nearest block in the other model, and its distance."""
    model, block = D.metadata["model"].to_numpy(), D.metadata["block"].to_numpy()
    across = np.where(model[:, None] != model, D.values, np.inf)
    return pd.DataFrame({"nearest": block[across.argmin(axis=1)], "distance": across.min(axis=1)}, index=D.labels)


def draw(D, path):
    figure, (left, right) = plt.subplots(1, 2, figsize=(13, 5.6), layout="constrained")
    sm.plot.heatmap(D, ax=left).set_title(repr(D.metric))
    embedding = sm.embed(D, 2)
    for rows in D.metadata.groupby("model").indices.values():
        right.plot(*embedding.coordinates[rows].T, color="0.75", zorder=0)
    sm.plot.embedding(embedding, color="model", ax=right)
    figure.savefig(path, dpi=110)
    plt.close(figure)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs=2, default=MODELS, metavar="MODEL", help="two names on the hub, or folders")
    parser.add_argument("--stimuli", type=Path, help="a text file or a folder of images; by default, made-up sentences")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the figures and the report")
    parser.add_argument("--quick", action="store_true", help="make up 60 sentences in place of 1,000")
    options = parser.parse_args(argv)

    layers, facts = extract_layers(options.models, options.stimuli or sentences(60 if options.quick else 1000))
    D = sm.pairwise(layers, sm.Procrustes()).with_metadata(facts)
    # Whitening the leading components asks the same question with none of them dominant.
    stimuli = len(next(iter(layers.values())))
    whitened = sm.pairwise(layers, sm.Linear(0, n_components=min(30, max(1, stimuli // 10)))).with_metadata(facts)

    findings = nearest_blocks(D).join(nearest_blocks(whitened).add_suffix(", whitened"))
    findings["first component"] = [leading_share(responses) for responses in layers.values()]
    print(f"{len(D)} blocks on {stimuli:,} stimuli. Each block's nearest in the other model:")
    print(findings.round(3).to_string(), "\n")
    # If depth matched depth, the nearest blocks would run through the whole of the other model.
    for name, rows in findings.groupby(facts["model"], sort=False):
        plain, white = (rows[column].nunique() for column in ("nearest", "nearest, whitened"))
        print(f"The blocks of {name} reach {plain} of the other's {len(D) - len(rows)} blocks; whitened, {white}.")

    # With more neurons than stimuli, an alignment also fits noise. Shuffled rows show how much.
    label = findings["distance"].idxmin()
    other = D.to_frame().loc[label, facts["model"] != facts.loc[label, "model"]].idxmin()
    X, Y = layers[label], layers[other]
    print(f"\nThe closest blocks of different models are {label} and {other}: {sm.estimate(X, Y, D.metric)}")
    print(f"With the stimuli of one shuffled: {D.metric.distance(X, np.random.default_rng(0).permutation(Y)):.3f}")

    options.out.mkdir(parents=True, exist_ok=True)
    findings.to_csv(options.out / "findings.csv")
    D.save(options.out / "distances.npz")
    draw(D, options.out / "layers.png")
    draw(whitened, options.out / "layers-whitened.png")
    print(f"\nFigures are in {options.out}. Open {sm.write_report(D, options.out / 'report.html')}")


if __name__ == "__main__":
    try:
        main()
    except sm.InputError as error:
        raise SystemExit(str(error)) from None
