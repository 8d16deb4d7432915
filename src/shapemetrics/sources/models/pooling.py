"""From a layer's output to rows of a representation."""

import math
from typing import Any

import torch
from torch.nn import functional

from shapemetrics.sources.models.hooks import Tap
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

# A class token and registers, which vision transformers put before the patches.
_MOST_EXTRA_TOKENS = 8


def pooled(output: Any, tap: Tap, pool: str | int, mask: Any, image: tuple[int, ...] | None) -> Array:
    """Rows × neurons, or rows × channels × height × width. `image` is the inputs' size, if they are images."""
    values = output.movedim(tap.stimulus_axis, 0)
    if values.dtype == torch.bfloat16 or (pool != "none" and values.dtype != torch.float64):
        values = values.float()
    if values.ndim <= 2:
        values = values.reshape(len(values), -1)
    else:
        values = values if tap.channels_first else values.movedim(-1, 1)
        if values.ndim == 3 and image and isinstance(pool, int):
            values = _patches(values, image, tap.label)
        values = _tokens(values, pool, mask, tap.label) if values.ndim == 3 else _maps(values, pool)
    return values.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


def _maps(values: Any, pool: str | int) -> Any:
    if pool == "mean":
        return values.flatten(2).mean(2)
    # The frames of a video are folded into the rows.
    values = values.movedim(1, -3).flatten(0, -4)
    return values if pool == "none" else functional.adaptive_avg_pool2d(values, int(pool))


def _tokens(values: Any, pool: str | int, mask: Any, label: str) -> Any:
    """From stimuli × channels × tokens."""
    if mask is None:
        real = list(values)
    elif mask.shape != (len(values), values.shape[2]) or not mask.any(1).all():
        raise InputError(f"The attention mask leaves a stimulus no tokens, or does not fit the layer {label!r}.")
    else:
        real = [tokens[:, keep] for tokens, keep in zip(values, mask.to(values.device), strict=True)]
    if pool != "none":
        real = [functional.adaptive_avg_pool1d(tokens, 1 if pool == "mean" else int(pool)) for tokens in real]
    return torch.cat([tokens.T for tokens in real])


def _patches(values: Any, image: tuple[int, ...], label: str) -> Any:
    """A vision transformer's tokens, back on their grid."""
    count, (height, width) = values.shape[2], image
    rows = math.isqrt(count * height // width)
    columns = rows * width // height
    if not rows or rows * width % height or count - rows * columns > _MOST_EXTRA_TOKENS:
        raise InputError(
            f"The {count} tokens of the layer {label!r} do not form a grid over images of {height} × {width}. "
            "Use --pool mean or none (pool=)."
        )
    return values[:, :, count - rows * columns :].unflatten(2, (rows, columns))
