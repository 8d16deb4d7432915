"""Running a model over its batches, and pooling each layer's output into rows of a representation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import torch
from torch.nn import functional
from tqdm.auto import tqdm

from shapemetrics.sources.models.batches import Batch, batch_size, padded_right, with_second
from shapemetrics.sources.models.layers import (
    Call,
    LayerOutput,
    attention_mask,
    choose_layers,
    evaluating,
    find_outputs,
    run,
)
from shapemetrics.sources.models.storage import Store
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.types import Array

# A class token and registers, which vision transformers put before the patches.
_MOST_EXTRA_TOKENS = 8


def record(
    model: Any,
    batches: Iterator[Batch],
    count: int | None,
    patterns: Sequence[str] | None,
    pool: str | int,
    store: Store,
    progress: bool | None,
) -> None:
    """Add the chosen layers' responses to the store. `count` is the number of stimuli, if it is known."""
    layers = choose_layers(model, patterns)
    batches = map(padded_right, batches)
    head = list(islice(batches, 1))
    if not head:
        raise InputError("The inputs are empty. Give at least one stimulus.")
    if batch_size(head[0]) == 1:  # Two stimuli are needed to see whether the model mixes them.
        head.extend(islice(batches, 1))
    hidden = None if progress is None else not progress
    with (
        evaluating(model),
        tqdm(total=count, unit=" stimuli", disable=hidden, delay=0 if progress else 2, leave=False) as bar,
    ):
        wanted = find_outputs(model, with_second(*head) if len(head) > 1 else head[0], layers, set(patterns or ()))
        for k, batch in enumerate(chain(head, batches)):
            responses = _responses(model, batch, layers, wanted, pool)
            if k == 0 and count:
                store.expect(sum(rows.nbytes for rows in responses.values()) * count // batch_size(batch))
            for label, rows in responses.items():
                store.add(label, rows)
            bar.update(batch_size(batch))


def _responses(
    model: Any, batch: Batch, layers: Mapping[str, Any], wanted: Mapping[Call, LayerOutput], pool: str | int
) -> dict[str, Array]:
    """Each layer's rows for one batch, by label."""
    pixels = batch.get("pixel_values") if isinstance(batch, Mapping) else batch
    image = tuple(pixels.shape[2:]) if pixels is not None and pixels.ndim == 4 else None
    mask, size = attention_mask(batch), batch_size(batch)
    responses = {}

    def on_output(call: Call, output: Any) -> None:
        if call in wanted:
            # A model that calls squeeze() loses the stimulus axis in a batch of one.
            if size == 1 and output.ndim < wanted[call].ndim:
                output = output.unsqueeze(wanted[call].stimulus_axis)
            if output.shape[wanted[call].stimulus_axis] == size:
                responses[wanted[call].label] = _pooled(output, wanted[call], pool, mask, image)

    run(model, batch, layers, on_output)
    if lacking := [layer.label for layer in wanted.values() if layer.label not in responses]:
        raise InputError(f"The layers {listing(lacking)} ran for some stimuli and not for others. Choose other layers.")
    return responses


def _pooled(output: Any, layer: LayerOutput, pool: str | int, mask: Any, image: tuple[int, ...] | None) -> Array:
    """Rows × neurons, or rows × channels × height × width. `image` is the inputs' size, if they are images."""
    values = output.movedim(layer.stimulus_axis, 0)
    if values.dtype == torch.bfloat16 or (pool != "none" and values.dtype != torch.float64):
        values = values.float()
    if values.ndim <= 2:
        values = values.reshape(len(values), -1)
    else:
        values = values if layer.channels_first else values.movedim(-1, 1)
        if values.ndim == 3 and image and isinstance(pool, int):
            values = _patch_grid(values, image, layer.label)
        values = _pool_tokens(values, pool, mask, layer.label) if values.ndim == 3 else _pool_maps(values, pool)
    return values.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


def _pool_maps(values: Any, pool: str | int) -> Any:
    """Pool stimuli × channels × height × width, or stimuli × channels × frames × height × width."""
    if pool == "mean":
        return values.flatten(2).mean(2)
    # The frames of a video are folded into the rows.
    values = values.movedim(1, -3).flatten(0, -4)
    return values if pool == "none" else functional.adaptive_avg_pool2d(values, int(pool))


def _pool_tokens(values: Any, pool: str | int, mask: Any, label: str) -> Any:
    """Pool stimuli × channels × tokens into rows × channels, using only the tokens that the mask marks as real."""
    if mask is None:
        real = list(values)
    elif mask.shape != (len(values), values.shape[2]) or not mask.any(1).all():
        raise InputError(f"The attention mask leaves a stimulus no tokens, or does not fit the layer {label!r}.")
    else:
        real = [tokens[:, keep] for tokens, keep in zip(values, mask.to(values.device), strict=True)]
    if pool != "none":
        real = [functional.adaptive_avg_pool1d(tokens, 1 if pool == "mean" else int(pool)) for tokens in real]
    return torch.cat([tokens.T for tokens in real])


def _patch_grid(values: Any, image: tuple[int, ...], label: str) -> Any:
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
