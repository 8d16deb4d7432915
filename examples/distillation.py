"""Train a small student toward a teacher's hidden layer with `sm.loss`. The student never sees a label.

Needs the `torch` extra. The digits come with scikit-learn.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from torch import nn

import shapemetrics as sm

METRIC = sm.Procrustes()
FITTING, BATCH = 1280, 128


def network(hidden, width):
    return nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, width))


def epoch(optimizer, loss_of):
    """One pass over the fitting images. `loss_of` takes the positions of a batch."""
    for batch in torch.randperm(FITTING).split(BATCH):
        optimizer.zero_grad()
        loss_of(batch).backward()
        optimizer.step()


def trained_teacher(images, labels, epochs):
    teacher, head = network(256, 128), nn.Sequential(nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam([*teacher.parameters(), *head.parameters()], lr=3e-3)
    for _ in range(epochs):
        epoch(optimizer, lambda batch: nn.functional.cross_entropy(head(teacher(images[batch])), labels[batch]))
    return teacher.requires_grad_(False)


@torch.no_grad()
def measure(student, teacher, images, labels):
    """On the held-out images: the distance, batch by batch, and how well the digits can be read from the student."""
    running = sm.Accumulator(METRIC)
    for batch in images[FITTING:].split(BATCH):
        running.update({"student": student(batch), "teacher": teacher(batch)})
    features = student(images).numpy()
    reader = RidgeClassifier(1e-3).fit(features[:FITTING], labels[:FITTING].numpy())
    accuracy = reader.score(features[FITTING:], labels[FITTING:].numpy())
    return {"distance": running.distances()["student", "teacher"], "accuracy": accuracy}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the figure and the report")
    parser.add_argument("--quick", action="store_true", help="train for 8 epochs in place of 40")
    options = parser.parse_args(argv)
    epochs = 8 if options.quick else 40

    torch.manual_seed(0)
    digits = load_digits()
    images, labels = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
    teacher, student = trained_teacher(images, labels, epochs), network(32, 12)

    optimizer, history = torch.optim.Adam(student.parameters(), lr=5e-3), []
    snapshots = {"teacher": teacher(images[FITTING:])}
    for number in range(epochs + 1):
        if number:
            # The two differ in width, and no map between them has to be learned.
            epoch(optimizer, lambda batch: sm.loss(student(images[batch]), teacher(images[batch]), METRIC))
        history.append(measure(student, teacher, images, labels))
        if number % (epochs // 8) == 0:
            snapshots[f"epoch {number}"] = student(images[FITTING:]).detach()

    findings = pd.DataFrame(history).rename_axis("epoch")
    print(f"On {len(images) - FITTING} held-out images, under {METRIC!r}:")
    print(findings.iloc[:: epochs // 8].round(3).to_string())

    options.out.mkdir(parents=True, exist_ok=True)
    findings.to_csv(options.out / "findings.csv")
    figure, ax = plt.subplots(figsize=(5, 3.4), layout="constrained")
    findings["distance"].plot(ax=ax, ylabel="held-out distance to the teacher (radians)", ylim=(0, None))
    figure.savefig(options.out / "training.png", dpi=110)
    plt.close(figure)
    D = sm.pairwise(snapshots, METRIC)
    D.save(options.out / "distances.npz")
    print(f"\nThe figure is in {options.out}. Open {sm.write_report(D, options.out / 'report.html')}")


if __name__ == "__main__":
    main()
