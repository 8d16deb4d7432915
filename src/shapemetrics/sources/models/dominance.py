"""Warnings of layers in which one position, or a few neurons, hold nearly all of the variance.

Many transformers put activations hundreds of times the usual size on their first token. A mean over tokens is then
that one vector divided by the text's length, and every distance is one between lengths.
"""

from typing import Any

import numpy as np
import torch

from shapemetrics.sources.models.pooling import Pooling
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_NEARLY_ALL = 0.9
# 'A few' neurons are at most this many, and at most this share of a layer's.
_FEW, _FEW_SHARE = 5, 1 / 16
# With fewer rows, the shares say little.
_LEAST_ROWS = 4
# The leading positions for which skipping is the remedy.
_WORTH_SKIPPING = 8


class _Sums:
    """For each of some places: how many vectors were there, their sum and the sum of their squares."""

    def __init__(self, origin: Any) -> None:
        # Subtracted first, so that a large mean cancels no digits.
        self.origin = origin
        self.counts, self.sums, self.squares = np.zeros(0), np.zeros((0, len(origin))), np.zeros(0)

    def add(self, stimuli: list[Any]) -> None:
        """Each stimulus's places × neurons. They may have different numbers of places."""
        padded = torch.nn.utils.rnn.pad_sequence([own - self.origin for own in stimuli], batch_first=True)
        if (more := (places := padded.shape[1]) - len(self.counts)) > 0:
            self.counts, self.squares = np.pad(self.counts, (0, more)), np.pad(self.squares, (0, more))
            self.sums = np.pad(self.sums, ((0, more), (0, 0)))
        self.counts[:places] += (np.arange(places)[:, None] < [len(own) for own in stimuli]).sum(axis=1)
        self.sums[:places] += padded.sum(0).cpu().numpy()
        self.squares[:places] += torch.linalg.vector_norm(padded, dim=2).square().sum(0).cpu().numpy()


class Dominance:
    """Follows one layer through the batches."""

    def __init__(self) -> None:
        # By position from the start, and at the last position.
        self._positions: tuple[_Sums, _Sums] | None = None
        # Of the pooled rows: their number, and for each neuron an origin, a sum and a sum of squares.
        self._rows, self._origin, self._sums = 0, np.zeros(0), np.zeros(0)

    def add(self, rows: Array, tokens: list[Any] | None) -> None:
        rows = np.moveaxis(rows, 1, -1).reshape(-1, rows.shape[1])
        if not self._rows:
            self._origin, self._sums = rows[0].astype(np.result_type(rows, np.float32)), np.zeros((2, rows.shape[1]))
        # The store refuses a layer whose width changes.
        if rows.shape[1] != len(self._origin):
            return
        with np.errstate(all="ignore"):
            moved = rows - self._origin
            self._sums += moved.sum(axis=0), np.einsum("ij,ij->j", moved, moved)
            self._rows += len(rows)
            if tokens is not None:
                origin = tokens[0].float().median(0).values if self._positions is None else None
                self._positions = self._positions or (_Sums(origin), _Sums(origin))
                self._positions[0].add(tokens)
                self._positions[1].add([own[-1:] for own in tokens])

    def warn(self, label: str, pooling: Pooling) -> None:
        with np.errstate(all="ignore"):
            if (position := self._dominant_position()) is not None:
                note(_about_position(position, pooling), label)
            elif self._has_dominant_neurons():
                note(
                    f"Over {_NEARLY_ALL:.0%} of a layer's variance lies in {_FEW} neurons or fewer, so these decide "
                    "its distances. To let all count, compare with preprocess='zscore' (--preprocess zscore).",
                    label,
                )

    def _dominant_position(self) -> int | None:
        """The one without which the tokens have under a tenth of their variance. The last is -1."""
        if self._positions is None:
            return None
        every, last = self._positions
        count, total, squares = every.counts.sum(), every.sums.sum(axis=0), every.squares.sum()
        counts = count - np.append(every.counts, last.counts)
        means = (total - np.vstack([every.sums, last.sums])) / counts[:, None]
        without = (squares - np.append(every.squares, last.squares)) / counts - np.square(means).sum(axis=1)
        without[counts < _LEAST_ROWS] = np.inf
        position = int(without.argmin())
        if not without[position] < (1 - _NEARLY_ALL) * (squares / count - np.square(total / count).sum()):
            return None
        return position if position < len(every.counts) else -1

    def _has_dominant_neurons(self) -> bool:
        variances = np.sort(self._sums[1] - self._sums[0] ** 2 / self._rows)[::-1]
        few = min(_FEW, int(_FEW_SHARE * len(variances)))
        return self._rows >= _LEAST_ROWS and bool(variances[:few].sum() > _NEARLY_ALL * variances.sum() > 0)


def _about_position(position: int, pooling: Pooling) -> str:
    unit, number = "word" if pooling.how == "word" else "token", position + pooling.skip_tokens + 1
    which = f"The last {unit}" if position < 0 else f"The first {unit}" if number == 1 else f"{unit.title()} {number}"
    remedy = f"Leave it out with skip_tokens={number} (--skip-tokens {number})" + ", in every model" * (unit == "word")
    if not 0 <= position < _WORTH_SKIPPING:
        remedy = "Leave it out with a function as pool, or compare with preprocess='zscore' (--preprocess zscore)"
        remedy += ". pool='word' (--pool word) leaves out special tokens" * (unit == "token" and position < 0)
    effect = (
        "the means encode little but it and each stimulus's length"
        if pooling.how == "mean"
        else "it decides the distances"
    )
    return f"{which} holds over {_NEARLY_ALL:.0%} of a layer's variance, so {effect}. {remedy}."
